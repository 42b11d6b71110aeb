"""The command line: one module for each command, which parses, calls and prints."""

from unwaive.cli.entry import main

__all__ = ["main"]
