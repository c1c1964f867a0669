"""Folders and their snapshots. Knows nothing of events."""
