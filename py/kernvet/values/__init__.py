"""The three value domains that give an instruction its arithmetic: exact, bounds and terms."""
