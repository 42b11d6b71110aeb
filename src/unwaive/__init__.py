"""Apply a list of waived tests, keep it true, and prove which waivers can go."""

__version__ = "0.1.0"
__all__ = ["__version__"]
