"""How a repair ended."""

from dataclasses import dataclass

from unwaive.workflows.repair.fixer import Account
from unwaive.workflows.sweep.result import SweepResult


@dataclass
class Repair:
    bug: str
    rejections: list[str]
    # The rest only if it proved out.
    branch: str | None = None
    title: str = ""
    account: Account | None = None
    proof: SweepResult | None = None
    related_tests: str = ""
