"""Recording other agents: hooks, transcripts, set-up and the proxy."""
