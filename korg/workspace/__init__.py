"""Takes snapshots of folders, stores them and restores them. It knows nothing of events."""
