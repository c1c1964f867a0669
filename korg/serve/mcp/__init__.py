"""The MCP server: korg 0.1's tools and resources, and tools to inspect and rewind."""
