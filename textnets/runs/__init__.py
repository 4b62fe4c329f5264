"""A run from its request to its registered model. Nothing here imports Ray."""
