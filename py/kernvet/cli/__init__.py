"""The command line, and the programs that the Bazel rules run."""
