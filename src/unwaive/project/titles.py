"""The titles of commits and pull requests."""

from dataclasses import dataclass, replace
from re import fullmatch

from unwaive.presets.general import Customs
from unwaive.settings.schema import ReviewSettings
from unwaive.util.inert import inert


@dataclass(frozen=True)
class Titles:
    """Writes and checks titles by the settings, or else as the preset has them."""

    settings: ReviewSettings
    customs: Customs

    def make(self, summary: str, kind: str = "test", bug: str | None = None) -> str:
        prefix = self.settings.title_prefix
        summary = inert(summary)
        return self.customs.title(summary, kind, bug) if prefix is None else prefix + summary

    def unmet_form(self, title: str) -> str:
        """The form that the title should have, if it does not."""
        if stated := self.settings.title_pattern:
            fits = replace(stated, ignores_case=False).search(title) is not None
            return "" if fits else stated.text
        usual = self.customs.title_pattern
        return self.customs.title_form if usual and not fullmatch(usual, title) else ""
