"""File schemas and byte-level helpers that readers and writers share."""
