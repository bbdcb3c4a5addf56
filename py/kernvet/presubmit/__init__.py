"""The gate for a change: git says what changed, Bazel's graph what that affects, and the tests' reports the rest."""
