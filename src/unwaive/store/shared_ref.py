"""Exports kept on a git ref of their own."""

from dataclasses import dataclass

from unwaive.results.export import Export, parse_export
from unwaive.store.remote_folder import Listing, RemoteFolder
from unwaive.store.store import Store


@dataclass
class SharedRef:
    """Carries outcomes between a store and a ref on a remote."""

    folder: RemoteFolder
    store: Store

    def pull(self) -> str | None:
        """Reads the exports that the store has not seen, and gives the tip."""
        tip = self.folder.fetch_tip()
        blobs = set(self.folder.listing_at(tip).values())
        unread = sorted(blobs - self.store.sources(blobs))
        if not unread:
            return tip
        with self.store.writing() as writer:
            for blob, data in self.folder.repository.blobs(unread).items():
                if writer.is_new(blob):  # Another process may have come first.
                    export = parse_export(data, f"{self.folder.ref}:{blob}.json")
                    writer.add_export(export, is_shared=True)
        return tip

    def push(self) -> None:
        """Appends what only this store has."""
        export = self.store.export(only_unshared=True)
        if export.outcomes or export.discards:
            self.folder.append(self._file_of(export))
            self.store.mark_shared(export)

    def replace(self, tip: str | None) -> None:
        """Makes the ref hold just what the store does, provided that it is still at `tip`."""
        export = self.store.export(only_unshared=False)
        self.folder.replace(self._file_of(export), tip)
        self.store.mark_shared(export)

    def _file_of(self, export: Export) -> Listing:
        blob = self.folder.write_blob(export.to_bytes())
        return {f"{blob}.json": blob}
