"""What the user, or a fitted model, says of the columns of a table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from viewfuse.data.columns.encoding import Encoding


@dataclass(frozen=True)
class Choices:
    """See `read_views` for the options."""

    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    text: Collection[str] = ()
    include: Collection[str] = ()
    embed: str | None = None
    fitted: Mapping[str, "Encoding | None"] = field(default_factory=dict)  # by view

    def named_columns(self) -> set[str]:
        """The columns that are features, whatever they look like."""
        grouped = (column for columns in self.groups.values() for column in columns)
        fitted = (column for each in self.fitted.values() if each for column in each.columns)
        return {*self.text, *self.include, *grouped, *fitted}


def members(patterns: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The columns that these names, or else patterns with * and ?, stand for.

    >>> members(["bill*", "mass [g]"], ["mass [g]", "bill depth", "sex"])
    ['mass [g]', 'bill depth']
    """
    exact = set(patterns).intersection(columns)
    wild = [p.replace("[", "[[]") for p in patterns if p not in exact and ("*" in p or "?" in p)]
    return [c for c in columns if c in exact or any(fnmatchcase(c, pattern) for pattern in wild)]
