"""Finds the step that broke a command. It records no event."""
