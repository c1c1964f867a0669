"""What korg knows of each outside agent, a folder for each. It translates and never records."""
