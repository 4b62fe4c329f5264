"""How long work will take: measuring a worker, the one cost model, and forecasts."""
