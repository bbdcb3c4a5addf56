"""What can be told about an expression without changing it: its range, and where it is defined."""
