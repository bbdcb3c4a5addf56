"""GPUs and TPUs: running on one, and standing in for one that is absent. Nothing here falls back to the CPU."""
