"""What agents' `setup` parts share: the protocol, the hook's command line and file editing."""
