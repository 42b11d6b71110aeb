"""Imported by the process that warm runs are forked from, and by no other.

A run of pytest on an empty folder pays for its lazy imports and its regular expressions once.
"""

import gc
import io
import tempfile
from contextlib import redirect_stdout

import pytest

import unwaive.plugin.waiving
import unwaive.project.project  # noqa: F401

from support import warm_pytest  # noqa: F401

with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
    pytest.main([folder, "--rootdir", folder, "--config-file", "/dev/null"])

# On its way out, pytest has the collector walk every object five times.
gc.freeze()
gc.disable()
