"""The parts of `busy_project.py`."""
