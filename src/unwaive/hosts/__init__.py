"""Bug trackers and forges: one HTTP client, one adapter each."""
