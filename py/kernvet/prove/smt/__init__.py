"""The questions that go to z3."""
