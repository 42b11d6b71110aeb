"""Which links mean the same bug."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from unwaive.lists.waiver import Waiver


@dataclass(frozen=True)
class BugLinks:
    """A bug may be given as a link, or as the end of one: `123`, `org/repo/issues/123`."""

    key: Callable[[str], str]  # gives the same text for every spelling of one bug's link

    def leads_to(self, link: str, bug: str) -> bool:
        ending = self.key(bug) if "://" in bug else bug.lower().strip("#/")
        return f"/{self.key(link)}".endswith((f"/{ending}", f"={ending}"))

    def cites(self, waiver: Waiver, bug: str) -> bool:
        return any(self.leads_to(link, bug) for link in waiver.bugs)

    def words_of(self, link: str) -> list[str]:
        """Enough of a link to tell it apart in a branch's name."""
        return re.findall(r"[a-z0-9]+", self.key(link))[-3:]
