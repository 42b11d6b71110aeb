"""Use cases: typed results, no printing."""
