"""The agent loop, the tools that it offers a model, and its prompts."""
