"""What korg adds to korgcert@v1, as pure functions. docs/certificates.md has the format."""
