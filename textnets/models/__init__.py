"""The networks. They know nothing of files, workers or Ray."""
