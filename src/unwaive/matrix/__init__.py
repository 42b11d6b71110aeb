"""Platforms, and what runs where."""
