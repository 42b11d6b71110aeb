"""The options that `bisect` and `repair` share."""

from functools import wraps
from typing import Any

from unwaive.cli import options

_OPTIONS = (
    options.text("--platform", "NAME", "The platform that this machine is, or the runner to use."),
    options.text("--good", "REF", "Where it passed. Default: from the store."),
    options.text("--bad", "REF", "Where it fails. Default: from the store, or HEAD."),
    options.text(
        "--package", "NAME", "Bisect the versions of this dependency, instead of commits."
    ),
    options.text(
        "--versions", "A,B,C", "With --package: those in between, if pip cannot list them."
    ),
    options.duration("--timeout", "SECONDS", "The limit for one attempt of one test."),
    options.duration("--budget", "TIME", "Give up after this long."),
)


def with_bisect_request(function: options.Command) -> options.Command:
    """Adds the options of a bisection, and passes them as one `request` that names no test yet."""

    @wraps(function)
    def with_request(
        *,
        platform: str | None,
        good: str | None,
        bad: str | None,
        package: str | None,
        versions: str | None,
        timeout: float | None,
        budget: float | None,
        **others: Any,
    ) -> int | None:
        from unwaive.commands.bisect.command import BisectRequest

        request = BisectRequest(
            test="",
            platform=platform,
            good=good,
            bad=bad,
            package=package,
            versions=_split_at_commas(versions or ""),
            timeout=timeout,
            budget=budget,
            pytest_arguments=options.pytest_arguments(),
        )
        return function(request=request, **others)

    command: options.Command = with_request
    for add_option in reversed(_OPTIONS):  # Help shows first what is added last.
        command = add_option(command)
    return command


def _split_at_commas(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
