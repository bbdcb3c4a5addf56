"""The compiled loop, and the handlers of its micro-ops. Anything unusual goes back to Python."""
