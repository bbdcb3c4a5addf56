"""A GPU in host memory, on which a project's own tests run unchanged and every launch is checked."""
