"""`ingest`."""
