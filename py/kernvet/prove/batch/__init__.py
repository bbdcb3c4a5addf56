"""Work on all the cells of a tape at once, in compiled loops."""
