"""Reports as text, JUnit XML and JSON."""
