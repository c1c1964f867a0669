"""What agents' `transcripts` parts share: the base parser, its records and file reading."""
