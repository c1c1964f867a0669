"""Runs a shell command against a folder, in the project's own environment."""
