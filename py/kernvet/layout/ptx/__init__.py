"""Orders the blocks of PTX by the executor's counts."""
