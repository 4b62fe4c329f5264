"""A prepared corpus: its splits, shards and manifest."""
