"""All stages in a row."""
