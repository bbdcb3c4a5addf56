"""The happens-before relation, and what adds to it: barriers, fences, flags and asynchronous operations."""
