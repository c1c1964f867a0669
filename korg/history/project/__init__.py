"""Finds each project's folder and store, and tells which of its sessions are running."""
