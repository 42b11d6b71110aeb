"""Shares this machine's GPUs among processes that run side by side."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from unwaive.matrix import own_machine

_VISIBLE = "CUDA_VISIBLE_DEVICES"
# Otherwise CUDA puts the fastest first, and its numbers are not those of nvidia-smi.
_AS_NVIDIA_SMI_COUNTS = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


class Devices:
    """Lends each GPU to one process at a time."""

    def __init__(self, names: list[str], variables: Mapping[str, str]) -> None:
        """`variables` go with any loan."""
        self._free = names
        self._total = len(names)
        self._variables = variables
        self._returned = threading.Condition()
        self._turn = threading.Lock()

    @classmethod
    def here(cls, environment: Mapping[str, str]) -> "Devices":
        """Those that the environment names; or else all that are of the first one's kind."""
        if _VISIBLE in environment:
            names = [name.strip() for name in environment[_VISIBLE].split(",")]
            return cls([name for name in names if name not in ("", "-1")], {})
        gpus = own_machine.gpus()
        names = [str(index) for index, gpu in enumerate(gpus) if gpu and gpu == gpus[0]]
        return cls(names, _AS_NVIDIA_SMI_COUNTS)

    @contextmanager
    def lend(self, wanted: int) -> Iterator[dict[str, str]]:
        """Waits for that many, at least one and at most all, and gives the variables for them."""
        if not self._total:
            yield {}
            return
        number = min(max(wanted, 1), self._total)
        # Borrowers wait in turn, so that small loans cannot keep a large one out.
        with self._turn, self._returned:
            self._returned.wait_for(lambda: len(self._free) >= number)
            lent = self._free[:number]
            del self._free[:number]
        try:
            yield {**self._variables, _VISIBLE: ",".join(lent)}
        finally:
            with self._returned:
                self._free += lent
                self._returned.notify_all()
