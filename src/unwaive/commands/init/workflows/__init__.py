"""Writes GitHub Actions workflows after the model of a project's own test job."""
