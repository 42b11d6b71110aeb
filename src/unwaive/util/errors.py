"""Failures that a user can cause and mend."""


class UnwaiveError(Exception):
    """The command could not run. The message says where, what, and what to do."""


class NoMachine(UnwaiveError):
    """A job was refused, never started, or was taken away. That says nothing about the tests."""


class BrokenEnvironment(UnwaiveError):
    """pytest could not get as far as the tests, so nothing is known about them."""


class UnknownMachine(UnwaiveError):
    """The project has platforms, and nothing says which of them this machine is."""
