"""Which recorded tests a change to Python code can reach. Pure."""
