"""Normal forms, which show two expressions equal without a solver."""
