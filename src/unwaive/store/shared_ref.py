"""Exports kept on a git ref of their own. Each is a file named by its content, so appending never conflicts."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

from unwaive.results.export import parse_export
from unwaive.store.store import Store
from unwaive.util.errors import UnwaiveError
from unwaive.util.git import Repository

_MAX_TRIES = 12
_IDENTITY = "-c", "user.name=unwaive", "-c", "user.email=unwaive@example.invalid"


@dataclass
class SharedRef:
    repository: Repository
    remote: str
    ref: str
    store: Store

    def pull(self) -> str | None:
        """Reads the exports that the store has not seen, and gives the ref's commit."""
        tip = self._fetch()
        blobs = self._blobs(tip)
        if unread := sorted(set(blobs) - self.store.sources(blobs)):
            with self.store.writing() as writer:
                for blob, data in self._contents(unread):
                    if writer.is_new(blob):
                        writer.add_export(
                            parse_export(data, f"{self.ref}:{blob}.json"), is_shared=True
                        )
        return tip

    def push(self) -> None:
        """Appends what only this store has. If another writer came first, it tries again on top of theirs."""
        export = self.store.export(only_unshared=True)
        if not export.outcomes:
            return
        blob = self._write(export.to_bytes())
        for attempt in range(_MAX_TRIES):
            tip = self._fetch()
            try:
                self._send({*self._blobs(tip), blob}, tip, parents=["-p", tip] if tip else [])
                break
            except UnwaiveError:
                if attempt == _MAX_TRIES - 1 or (attempt and self._fetch() == tip):
                    raise
                time.sleep(random.uniform(0, 0.2 * (attempt + 1)))
        self.store.mark_shared(export)

    def replace(self, tip: str | None) -> None:
        """Makes the ref hold just what the store does, provided that it is still at `tip`."""
        export = self.store.export(only_unshared=False)
        self._send({self._write(export.to_bytes())}, tip, parents=[])
        self.store.mark_shared(export)

    def _fetch(self) -> str | None:
        if not self.repository.run("ls-remote", self.remote, self.ref):
            return None
        self.repository.fetch(self.remote, f"+{self.ref}:{self.ref}")
        return self.repository.commit_of(self.ref)

    def _blobs(self, tip: str | None) -> list[str]:
        return (
            [row.split()[2] for row in self.repository.names("ls-tree", "--full-tree", tip)]
            if tip
            else []
        )

    def _contents(self, blobs: list[str]) -> Iterator[tuple[str, bytes]]:
        output, start = (
            self.repository.run("cat-file", "--batch", stdin="\n".join(blobs).encode()),
            0,
        )
        for blob in blobs:
            body = output.index(b"\n", start) + 1
            start = body + int(output[start:body].split()[2]) + 1
            yield blob, output[body : start - 1]

    def _write(self, data: bytes) -> str:
        return self.repository.run("hash-object", "-w", "--stdin", stdin=data).decode().strip()

    def _send(self, blobs: set[str], tip: str | None, parents: list[str]) -> None:
        git = self.repository.run
        tree = git(
            "mktree", stdin="".join(f"100644 blob {blob}\t{blob}.json\n" for blob in blobs).encode()
        )
        commit = git(
            *_IDENTITY,
            "commit-tree",
            "--no-gpg-sign",
            *parents,
            "-m",
            "Record test results",
            tree.decode().strip(),
        )
        lease = f"--force-with-lease={self.ref}:{tip or ''}"
        git(
            "push",
            "--quiet",
            "--no-verify",
            lease,
            self.remote,
            f"{commit.decode().strip()}:{self.ref}",
        )
