"""The only user of Ray."""
