"""The hot operations: a fast path for each, and a plain reference to test it against."""
