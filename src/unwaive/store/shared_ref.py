"""Exports kept on a git ref of their own.

Each is a file named by its content, so appending never conflicts.
"""

import io
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

from unwaive.results.export import Export, parse_export
from unwaive.store.store import Store
from unwaive.util.errors import UnwaiveError
from unwaive.util.git import Repository

_MAX_ATTEMPTS = 12
_BACK_OFF_SECONDS = 0.2
_IDENTITY = ("-c", "user.name=unwaive", "-c", "user.email=unwaive@example.invalid")


@dataclass
class SharedRef:
    """Carries outcomes between a store and a ref on a remote. The ref's commit is its "tip"."""

    repository: Repository
    remote: str
    ref: str
    store: Store

    def pull(self) -> str | None:
        """Reads the exports that the store has not seen, and gives the tip."""
        tip = self._fetch_tip()
        blobs = self._blobs_at(tip)
        unread = sorted(blobs - self.store.sources(blobs))
        if not unread:
            return tip
        with self.store.writing() as writer:
            for blob, data in self._read_blobs(unread):
                if writer.is_new(blob):  # Another process may have come first.
                    export = parse_export(data, f"{self.ref}:{blob}.json")
                    writer.add_export(export, is_shared=True)
        return tip

    def push(self) -> None:
        """Appends what only this store has."""
        export = self.store.export(only_unshared=True)
        if export.outcomes or export.discards:
            self._append(self._write_blob(export))
            self.store.mark_shared(export)

    def replace(self, tip: str | None) -> None:
        """Makes the ref hold just what the store does, provided that it is still at `tip`."""
        export = self.store.export(only_unshared=False)
        commit = self._commit({self._write_blob(export)}, parent=None)
        self._move_ref(commit, expected_tip=tip)
        self.store.mark_shared(export)

    def _append(self, blob: str) -> None:
        """Adds a file to the ref. If another writer came first, it tries again on top of theirs."""
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            tip = self._fetch_tip()
            try:
                commit = self._commit(self._blobs_at(tip) | {blob}, parent=tip)
                self._move_ref(commit, expected_tip=tip)
            except UnwaiveError:
                if attempt == _MAX_ATTEMPTS:
                    raise
                # If the ref has not moved, no other writer is the cause, and waiting will not help.
                if attempt > 1 and self._fetch_tip() == tip:
                    raise
                time.sleep(random.uniform(0, _BACK_OFF_SECONDS * attempt))
            else:
                break

    def _fetch_tip(self) -> str | None:
        """Fetches the ref and gives its commit, or None if the remote has no such ref."""
        if not self.repository.run("ls-remote", self.remote, self.ref):
            return None
        self.repository.fetch(self.remote, f"+{self.ref}:{self.ref}")
        return self.repository.commit_of(self.ref)

    def _blobs_at(self, tip: str | None) -> set[str]:
        if not tip:
            return set()
        blobs = set()
        for entry in self.repository.names("ls-tree", "--full-tree", tip):
            _mode, _kind, blob, *_name = entry.split()
            blobs.add(blob)
        return blobs

    def _read_blobs(self, blobs: list[str]) -> Iterator[tuple[str, bytes]]:
        """Each blob with its content, from a single call of git."""
        request = "\n".join(blobs).encode()
        answer = io.BytesIO(self.repository.run("cat-file", "--batch", stdin=request))
        for blob in blobs:
            _blob, _kind, size = answer.readline().split()
            yield blob, answer.read(int(size))
            answer.readline()  # A newline follows each content.

    def _write_blob(self, export: Export) -> str:
        return self._create_object("hash-object", "-w", "--stdin", stdin=export.to_bytes())

    def _commit(self, blobs: set[str], parent: str | None) -> str:
        """Makes a commit that holds just these files, without touching the index or any branch."""
        listing = "".join(f"100644 blob {blob}\t{blob}.json\n" for blob in blobs)
        tree = self._create_object("mktree", stdin=listing.encode())
        options = ["--no-gpg-sign", "-m", "Record test results"]
        if parent:
            options += ["-p", parent]
        return self._create_object(*_IDENTITY, "commit-tree", *options, tree)

    def _create_object(self, *arguments: str, stdin: bytes = b"") -> str:
        """Runs a git command that prints the id of what it made."""
        return self.repository.run(*arguments, stdin=stdin).decode().strip()

    def _move_ref(self, commit: str, expected_tip: str | None) -> None:
        """Pushes the commit. That fails unless the remote's ref is still as expected."""
        lease = f"--force-with-lease={self.ref}:{expected_tip or ''}"
        refspec = f"{commit}:{self.ref}"
        self.repository.run("push", "--quiet", "--no-verify", lease, self.remote, refspec)
