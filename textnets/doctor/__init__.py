"""Checking an installation, a cluster and a GPU before hours are spent on them."""
