"""What the environment variables say of where this runs."""

import os


def is_in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")
