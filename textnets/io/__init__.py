"""Storage, readers, writers and downloads."""
