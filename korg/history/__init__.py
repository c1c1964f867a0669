"""A project is a ledger beside a workspace: recording, the timeline and rewinds."""
