"""Finding the units that carry a concept, and checking whether the finding deserves belief."""
