"""The error for input that the user can mend, our warnings, and helpers for their messages."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Data or settings that cannot be used. The message names the place and the remedy.

    Parameters
    ----------
    *args : str
        The message, as for any `ValueError`.

    Examples
    --------
    >>> import viewfuse as vf
    >>> try:
    ...     vf.metrics.score([None, None], [0, 1])
    ... except vf.InputError as error:
    ...     print(error)
    The truth is unknown for every sample, so there is nothing to score.
    """


class NoStructureWarning(UserWarning):
    """The data shows no sign of distinct groups.

    Parameters
    ----------
    *args : str
        The message, as for any warning.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", NoStructureWarning)
    """


class NewCohortWarning(UserWarning):
    """A new batch was matched to the fitted samples, or many new samples lie far outside them.

    Parameters
    ----------
    *args : str
        The message, as for any warning.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", NewCohortWarning)  # refuse such samples instead
    """


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    texts = [repr(str(name)) for name in names]
    shown = ", ".join(texts[:most]) or "none"
    if len(texts) > most:
        return f"{shown} and {len(texts) - most} more"
    return shown


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the package {module!r}. "
            f'In the viewfuse folder, run: pip install ".[{extra}]"'
        ) from error
