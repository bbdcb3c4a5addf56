"""From a proof that fails to a real run that shows the fault, and its explanation."""
