"""State spaces as one flat address space, with shadows that find races and uninitialised reads."""
