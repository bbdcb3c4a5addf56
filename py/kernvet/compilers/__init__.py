"""Tests compilers: on generated programs and on users' graphs, tracing each fault to its pass."""
