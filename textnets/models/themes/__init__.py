"""Themes as a model, which finds them in new texts."""
