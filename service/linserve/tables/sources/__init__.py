"""Where a table's bytes come from: local files, uploads and S3."""
