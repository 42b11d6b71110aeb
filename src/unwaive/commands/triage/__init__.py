"""`triage`."""
