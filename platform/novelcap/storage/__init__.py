"""One path interface for local folders and S3, with atomic writes and locks."""
