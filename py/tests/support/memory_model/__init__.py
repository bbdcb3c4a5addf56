"""A second PTX memory model, which shares no code with the executor, and programs on which to compare the two."""
