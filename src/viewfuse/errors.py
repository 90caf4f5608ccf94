"""The error for input that the user can mend, and the check for optional packages."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Data or settings that cannot be used. The message names the place and the remedy."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the package {module!r}. "
            f'In the viewfuse folder, run: pip install ".[{extra}]"'
        ) from error
