"""Turns a folder on disk into a stored snapshot."""
