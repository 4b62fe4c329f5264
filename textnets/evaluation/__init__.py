"""Scores and their pictures."""
