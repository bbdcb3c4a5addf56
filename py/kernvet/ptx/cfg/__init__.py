"""What can be known of a function without running it: its control flow, and the lives of its registers."""
