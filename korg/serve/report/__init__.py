"""The HTML report of `korg export`."""
