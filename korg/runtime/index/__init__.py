"""The code index is a cache that finds the definitions which are relevant to a task."""
