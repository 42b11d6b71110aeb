"""Which test ids exist, without importing anything."""
