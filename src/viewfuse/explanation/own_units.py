"""A feature as its column, level and unit, and a value as a reader expects it."""

from typing import NamedTuple

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.columns import dates
from viewfuse.data.columns.steps import OneHot, Time

DIGITS = 3


class Meaning(NamedTuple):
    column: str
    level: str | None = None  # of a category
    unit: dates.Unit | None = None


def meanings(views: Views, view: int, positions: Array) -> list[Meaning]:
    """What the features at these positions stand for."""
    encoding, features = views.encodings[view], views.features[view]
    if features is None:
        owner = f"{views.names[view]} " * (len(views.names) > 1)
        return [Meaning(f"{owner}feature {at}") for at in positions]
    if encoding is None or encoding.is_text:
        return [Meaning(features[at]) for at in positions]
    found: list[Meaning] = []
    for step in encoding.steps:
        if isinstance(step, OneHot):
            found += [Meaning(step.columns[0], level) for level in step.levels]
        else:
            found.append(
                Meaning(step.columns[0], unit=step.unit if isinstance(step, Time) else None)
            )
    return [found[at] for at in positions]


def written(value: float, unit: dates.Unit | None = None, digits: int = DIGITS) -> str:
    """With so many significant digits, but with all those before the decimal point.

    >>> written(5076.02), written(82.345), written(0.000012345), written(2019.0)
    ('5076', '82.3', '1.23e-05', '2019')
    """
    if unit is not None:
        return dates.written(value, unit)
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"
    return f"{value:.{digits}g}"


def written_apart(one: float, other: float, unit: dates.Unit | None) -> tuple[str, str]:
    """Two values, with the digits that it takes to tell them apart.

    >>> written_apart(7.3512, 7.3534, None)
    ('7.351', '7.353')
    """
    pairs = ((written(one, unit, n), written(other, unit, n)) for n in range(DIGITS, 16))
    return next((pair for pair in pairs if pair[0] != pair[1]), (written(one, unit),) * 2)


def is_share(mean: Array, share_not_zero: Array) -> Array:
    """Whether a feature's values are 0 and 1, to judge by these two."""
    return np.isclose(mean, share_not_zero, rtol=1e-4, atol=1e-6)
