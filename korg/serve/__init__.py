"""The HTTP API and the web cockpit."""
