"""Works out which step, agent and prompt wrote each line."""
