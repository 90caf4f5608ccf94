"""The one way in which we compile loops."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit

# Sums may be reordered, so that they vectorise; infinity and NaN keep their meaning.
_compile = partial(njit, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on the first call, and keep the result on disk if there is a place for it."""
    try:
        return _compile(function, cache=True)
    except RuntimeError:  # neither the installation nor the home folder can be written
        return _compile(function)
