"""Makes a new project from an old event, and lands or discards its work."""
