"""Waivers that live in the code: finding them without importing, and taking them out."""
