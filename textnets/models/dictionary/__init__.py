"""Sparse dictionaries of another model's units."""
