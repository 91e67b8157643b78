"""What can go wrong. An exception's text is the compiler's message: the cause, the place and the remedy."""

import warnings
from collections.abc import Iterable
from inspect import currentframe


class Error(Exception):
    """A request was refused. Every exception below is one."""


class ProgramError(Error):
    """The program is not valid, or uses something that is not supported."""


class ChipError(Error):
    """The chip is unknown, or its file or an override is not valid."""


class FileError(Error):
    """A file cannot be read, or is not in a known format."""


class OptionError(Error, ValueError):
    """An option's value is not valid."""


class ArgumentError(Error, ValueError):
    """An array is missing, or does not suit its parameter."""


class CompileError(Error):
    """The program cannot be scheduled or emitted as asked."""


class RunError(Error):
    """The program cannot be run."""


class FusewrightWarning(UserWarning):
    """Something was ignored, approximated or lost in rounding."""


def warn(messages: Iterable[str]) -> None:
    """Warns at the line that called into the package."""
    frame, level = currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("fusewright."):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, FusewrightWarning, stacklevel=level)
