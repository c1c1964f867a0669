"""Reads, compares and merges stored snapshots, without touching the folder."""
