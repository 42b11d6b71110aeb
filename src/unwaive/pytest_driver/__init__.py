"""Starts pytest with the probe in it, and follows what it reports."""
