"""What the environment variables say of where this runs."""

import os


def is_in_ci() -> bool:
    """Older versions of Jenkins do not set `CI`."""
    stated = os.environ.get("CI", "").lower()
    if stated:
        return stated not in ("0", "false")
    return bool(os.environ.get("JENKINS_URL") and os.environ.get("BUILD_ID"))
