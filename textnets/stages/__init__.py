"""The work of each command, from its arguments to a typed result."""
