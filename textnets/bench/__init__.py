"""The benchmark, and its baselines in stock PyTorch."""
