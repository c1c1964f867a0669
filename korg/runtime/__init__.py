"""Runs agents: model providers, the agent loop, checks, and the campaigns that combine them."""
