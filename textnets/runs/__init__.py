"""A training run in storage: its record, its checkpoints, and the job that adds to them."""
