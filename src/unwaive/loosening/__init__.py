"""Whether a test asks for less than it did."""
