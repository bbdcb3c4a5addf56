"""The public functions, and the driver that they share with the command line and Bazel."""
