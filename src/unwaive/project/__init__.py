"""Settings in, the parts of one project out."""
