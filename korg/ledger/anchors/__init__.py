"""Anchors: an event's hash, witnessed outside the chain by a git commit or a time stamp."""

GIT_TIP = "git-tip"
RFC3161 = "rfc3161"
