"""What is probably missing, by the error with which tests fail before they start."""

import re

_DJANGO = (
    "Django is not set up: install pytest-django, and set DJANGO_SETTINGS_MODULE "
    "in pytest's settings or under [sweep.env]"
)
_DJANGO_ERRORS = re.compile(
    r"ImproperlyConfigured|AppRegistryNotReady|DJANGO_SETTINGS_MODULE"
    r"|Database access not allowed|no such table: (auth|django)_"
)
_MISSING_FIXTURE = re.compile(r"fixture '(?P<name>\w+)' not found")
_PLUGIN_BY_FIXTURE = {
    "db": "pytest-django",
    "transactional_db": "pytest-django",
    "django_user_model": "pytest-django",
    "admin_client": "pytest-django",
    "rf": "pytest-django",
    "mocker": "pytest-mock",
    "benchmark": "pytest-benchmark",
    "qtbot": "pytest-qt",
    "httpx_mock": "pytest-httpx",
    "httpserver": "pytest-httpserver",
    "requests_mock": "requests-mock",
    "anyio_backend": "anyio",
    "event_loop": "pytest-asyncio",
}


def hint_for(detail: str) -> str:
    """Empty unless the error surely comes from the environment."""
    if _DJANGO_ERRORS.search(detail):
        return _DJANGO
    fixture = _MISSING_FIXTURE.search(detail)
    if plugin := fixture and _PLUGIN_BY_FIXTURE.get(fixture["name"]):
        return f"install {plugin} beside pytest"
    return ""
