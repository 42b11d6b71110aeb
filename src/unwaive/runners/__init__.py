"""Runs these tests on that platform."""
