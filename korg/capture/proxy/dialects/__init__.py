"""The wire formats that the proxy can read."""
