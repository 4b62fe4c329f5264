"""A training run as it lives in storage: its record, its checkpoints, and the job that adds to them."""
