"""What in the texts goes with a rating or a class, after HypotheSAEs (Movva et al. 2025)."""
