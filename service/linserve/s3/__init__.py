"""Reaching S3, for the store and for tables. It needs the `s3` extra, which is imported on first use."""

from linserve.s3.client import cause_of, open_bucket, require_s3, retried

__all__ = ["cause_of", "open_bucket", "require_s3", "retried"]
