"""What agents' `transcripts` parts share: the protocol, the base parser and its records."""
