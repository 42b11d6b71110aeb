"""The one HTTP client. It talks to one host, so a token can go nowhere else."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from unwaive import __version__
from unwaive.util.errors import UnwaiveError

MAX_WAIT = 60.0
_MAX_TRIES = 4
_MAX_PAGES = 100
_FIRST_PAUSE = 0.25


class HostError(UnwaiveError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    def __init__(self, base: str, headers: Mapping[str, str]) -> None:
        self._base = httpx.URL(f"{base}/")
        self._secret = headers.get("Authorization", "").rpartition(" ")[2]
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise HostError(
                f"the token for {self._base.host} holds a character that no token has; set it again"
            )
        self._http = httpx.Client(
            headers={"User-Agent": f"unwaive/{__version__}", **headers}, timeout=20
        )
        self._lock = threading.Lock()
        # Shared by all threads: when the host may be asked again, or why it is not worth asking.
        self._not_before = 0.0
        self._outage: HostError | None = None
        # For many look-ups that can do without an answer: after one outage, the rest are not tried.
        self.gives_up = False

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, body: object = None, **query: str | int) -> Any:
        return self._json(self._send(method, self._base.join(path).copy_merge_params(query), body))

    def pages(self, path: str, **query: str | int) -> Iterator[Any]:
        url = self._base.join(path).copy_merge_params(query)
        for _ in range(_MAX_PAGES):
            response = self._send("GET", url, None)
            yield from self._json(response) or ()
            if "next" not in response.links:
                return
            # Behind a proxy a server may not know its own name, so only the query is taken.
            url = url.copy_with(query=httpx.URL(response.links["next"]["url"]).query)
        raise HostError(f"{self._base.host} gives more than {_MAX_PAGES} pages for {path}")

    def _json(self, response: httpx.Response) -> Any:
        try:
            return response.json() if response.content else None
        except ValueError:
            raise HostError(
                f"{self._base.host} did not answer with JSON; check its address in the settings"
            ) from None

    def _send(self, method: str, url: httpx.URL, body: object) -> httpx.Response:
        """A request that changes something is repeated only if the host said that it did not act on it."""
        for attempt in range(_MAX_TRIES):
            if self._outage:
                raise self._outage
            if (url.scheme, url.host, url.port) != (
                self._base.scheme,
                self._base.host,
                self._base.port,
            ):
                raise HostError(
                    f"{self._base.host} points to {url.host}, which the settings do not name"
                )
            time.sleep(max(self._not_before - time.time(), 0))
            pause = _FIRST_PAUSE * 2**attempt
            try:
                response = self._http.request(method, url, json=body)
            except httpx.HTTPError as failure:
                error = HostError(
                    f"cannot reach {url.host} ({type(failure).__name__}); check the network and the address"
                )
                may_repeat = method == "GET" and not isinstance(failure, httpx.TimeoutException)
            else:
                if response.is_success:
                    return response
                error, asked = self._complaint(method, response), _wait_asked(response)
                if response.next_request and method == "GET":
                    url = response.next_request.url
                    continue
                if asked is None and response.status_code < 500:
                    raise error
                pause = pause if asked is None else asked
                may_repeat = (asked is not None or method == "GET") and pause <= MAX_WAIT
            if not may_repeat:
                break
            with self._lock:
                self._not_before = max(
                    self._not_before, time.time() + pause * (attempt < _MAX_TRIES - 1)
                )
        if self.gives_up and error.status in (None, 403, 429, 503):
            self._outage = error
        raise error

    def _complaint(self, method: str, response: httpx.Response) -> HostError:
        said = ""
        with suppress(ValueError, AttributeError):
            said = str(response.json().get("message") or "")[:200]
        said = said.replace(self._secret, "***") if self._secret else said
        status = response.status_code
        advice = {
            401: "check the token",
            403: "check the token's permissions, or wait",
            404: "check the name and the token",
        }
        place = f"{response.url.host} answered {status} to {method} {response.url.path}"
        return HostError(
            f"{place}{f' ({said})' if said else ''}; {advice.get(status, 'try again later')}",
            status,
        )


def _wait_asked(response: httpx.Response) -> float | None:
    headers = response.headers
    if response.status_code not in (403, 429, 503):
        return None
    with suppress(ValueError, TypeError):
        if after := headers.get("retry-after"):
            return (
                float(after)
                if after.isdecimal()
                else parsedate_to_datetime(after).timestamp() - time.time()
            )
        if headers.get("x-ratelimit-remaining") == "0":
            return float(headers.get("x-ratelimit-reset")) - time.time() + 1
    return 1.0 if response.status_code == 429 else None


def api_client(kind: str, url: str, api: str | None, token: str | None) -> Client:
    """For GitHub, GitHub Enterprise or Gitea."""
    usual = (
        "https://api.github.com"
        if httpx.URL(url).host in ("github.com", "www.github.com")
        else None
    )
    root = str(httpx.URL(url).copy_with(path="")) if kind == "github" else url
    headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
    if kind == "github":
        headers |= {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
    return Client(api or usual or f"{root}/api/{'v3' if kind == 'github' else 'v1'}", headers)
