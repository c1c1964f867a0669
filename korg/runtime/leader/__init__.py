"""Leads a run: hands out jobs, enforces budgets and the policy, and records every event."""
