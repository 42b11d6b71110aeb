"""The pytest plugin. pytest looks for its hooks under this name."""

from unwaive.plugin.hooks import (
    pytest_addoption,
    pytest_configure,
    pytest_load_initial_conftests,
    pytest_runtest_teardown,
)

__all__ = [
    "pytest_addoption",
    "pytest_configure",
    "pytest_load_initial_conftests",
    "pytest_runtest_teardown",
]
