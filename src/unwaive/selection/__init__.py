"""Which tests and stages a change needs."""
