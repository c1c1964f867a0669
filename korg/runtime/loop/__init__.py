"""The one agent loop, its tools and its prompts."""
