"""What the dashboards share: views of a project's history, and the actions on it."""
