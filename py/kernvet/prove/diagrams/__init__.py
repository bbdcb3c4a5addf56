"""Decision diagrams, which follow an expression through every choice of some small inputs at once."""
