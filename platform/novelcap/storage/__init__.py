"""Folders and S3 buckets behind one face."""
