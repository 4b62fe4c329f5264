"""YAML files and overrides to typed, checked settings."""
