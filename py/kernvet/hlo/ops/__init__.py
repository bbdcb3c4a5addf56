"""The meaning of each opcode, in terms of a `Machine`."""
