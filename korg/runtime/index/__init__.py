"""The code index: a cache that finds the definitions that bear on a task."""
