"""The classifiers, one in each file."""
