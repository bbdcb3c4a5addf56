"""Reports as text, JUnit XML, JSON and HTML."""
