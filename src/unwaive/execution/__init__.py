"""Collects and runs the tests of a checkout on a platform."""
