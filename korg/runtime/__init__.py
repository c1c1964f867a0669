"""Running agents: providers, the agent loop, checks and campaigns."""
