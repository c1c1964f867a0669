"""What korg adds to korgcert@v1, as pure functions. docs/formats.md has the format."""
