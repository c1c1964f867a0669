"""Runs an outside agent as the builder, through its `headless` part."""
