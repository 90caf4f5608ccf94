"""Survival times and events as users write them, checked and turned into numbers."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from viewfuse._runtime.types import Array
from viewfuse.data.values import as_number, as_text, is_missing
from viewfuse.errors import InputError
from viewfuse.metrics import is_known

# Absent times are refused if their share differs this much between events and censored samples,
MAX_ABSENCE_GAP = 0.1
ABSENCE_P_VALUE = 0.001  # and by more than chance;
MIN_LOST_SIDE = 3  # or if one side, of at least so many samples, has no time at all.

_YES_OR_NO = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_HAPPENED = (
    "(dead|deceased|died|death|expired|event|recurred|recurrence|progressed|progression|relapsed?)"
)
_EVENT = re.compile(rf"1 ?:.*|{_HAPPENED}( ?(/|or|of|from|with) ?\w.*)?")
_CENSORED = re.compile(
    rf"0 ?:.*|(alive|living)( with.*)?|censored|survived|lost to follow ?up|(no|not) {_HAPPENED}"
    r"|(disease|progression|recurrence|relapse|event) ?free"
)


@dataclass(frozen=True, eq=False)
class Outcome:
    """Each sample's time and event, NaN where unknown, and in words where they came from.

    `columns` are those of the table that were read; there are none if arrays were given.
    """

    times: Array
    events: Array
    time_source: str
    event_source: str
    columns: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        self._check_absences()
        if not self.is_complete.any():
            raise InputError("No sample has both a survival time and an event. Check their IDs.")

    @property
    def is_complete(self) -> Array:
        return np.asarray(~np.isnan(self.times + self.events))

    def is_same(self, other: "Outcome") -> bool:
        return np.array_equal([self.times, self.events], [other.times, other.events], True)

    def _check_absences(self) -> None:
        """Days to death are blank for the living, and an analysis of the dead alone is wrong."""
        sides = [self.times[self.events == event] for event in (1, 0)]
        sizes = np.array([len(side) for side in sides])
        absent = np.array([np.isnan(side).sum() for side in sides])
        if not (sides[1] > 0).any() and sizes[1] >= MIN_LOST_SIDE:
            absent[1] = sizes[1]  # some tables write 0 for the blank
        if not sizes.all() or not absent.any() or (absent == sizes).all():
            return
        is_side_lost = ((absent == sizes) & (sizes >= MIN_LOST_SIDE)).any()
        is_uneven = (
            np.ptp(absent / sizes) > MAX_ABSENCE_GAP
            and stats.fisher_exact([absent, sizes - absent]).pvalue < ABSENCE_P_VALUE
        )
        if is_side_lost or is_uneven:
            raise InputError(
                f"The time ({self.time_source}) is absent for {absent[0]} of {sizes[0]} samples "
                f"with an event and for {absent[1]} of {sizes[1]} without, so leaving them out "
                "would bias the result. Give the time to the event where there was one, and to "
                "the last follow-up elsewhere."
            )


def outcome_of_arrays(time: Any, event: Any) -> Outcome:
    """A Series' name is not read: `~table.alive` still has the name "alive"."""
    if np.ndim(time) != 1 or np.shape(time) != np.shape(event):
        raise InputError(
            f"time has shape {np.shape(time)} and event {np.shape(event)}. Give one of each for "
            "every sample."
        )
    time, event = pd.Series(time, name="time"), pd.Series(event, name="event")
    times, events = as_times(time), as_events(event)
    refuse_negative(time, times < 0)
    return Outcome(times, events, "as given", event_values(event, events))


def as_times(values: pd.Series) -> Array:
    if pd.api.types.is_timedelta64_dtype(values):
        values = values / pd.Timedelta(days=1)
    if pd.api.types.is_datetime64_any_dtype(values):
        raise InputError(f"{values.name!r} holds dates. Give the time from the start of follow-up.")
    if pd.api.types.is_numeric_dtype(values):
        times = values.to_numpy(float, na_value=np.nan)
    else:
        times = _decoded(values, as_number)
    _refuse_first(values, np.isinf(times), "Survival times are numbers.")
    return times


def refuse_negative(values: pd.Series, is_negative: Array) -> None:
    _refuse_first(values, is_negative, "Survival times are numbers, and none is negative.")


def as_events(values: pd.Series, yes_means_event: bool = True, remedy: str = "") -> Array:
    """1 for an event, 0 for a censored time, NaN if unknown. A word such as "dead" says which."""

    def decode(cell: Any) -> float | None:
        if (answer := _yes_or_no(cell)) is not None:
            return answer if yes_means_event else 1 - answer
        word = " ".join(re.split(r"[\s_-]+", as_text(cell).strip().lower()))
        if _CENSORED.fullmatch(word):
            return 0.0
        return 1.0 if _EVENT.fullmatch(word) else None

    events = _decoded(values, decode)
    rule = f"Write 1 (or dead) for an event, and 0 (or alive) for a censored time{remedy}."
    _refuse_first(values, np.isinf(events), rule)
    return events


def events_where(values: pd.Series, value: str) -> Array:
    """An event where the column has this value, and a censored time where it has another."""

    def key(cell: Any) -> Any:
        number = as_number(cell)
        return as_text(cell).strip().casefold() if number is None else number

    return _decoded(values, lambda cell: float(key(cell) == key(value)))


def event_values(values: pd.Series, events: Array) -> str:
    found = sorted(set(map(as_text, values[events == 1].unique())))
    return " or ".join(found) or "absent"


def holds_answers(values: pd.Series) -> bool:
    """Whether the column says 1, true or yes, so that only its name can tell what happened."""
    return any(_yes_or_no(cell) is not None for cell in values.dropna().unique())


def _yes_or_no(cell: Any) -> float | None:
    number = as_number(cell)
    return number if number in (0, 1) else _YES_OR_NO.get(str(cell).strip().lower())


def _decoded(values: pd.Series, decode: Any) -> Array:
    """NaN for a missing value, and infinity for one that `decode` gives None for."""
    places, distinct = pd.factorize(values.to_numpy(object))
    numbers = [
        decode(cell) if known and not is_missing(str(cell).strip()) else np.nan
        for cell, known in zip(distinct, is_known(distinct), strict=True)
    ]
    return np.array([*(np.inf if n is None else n for n in numbers), np.nan])[places]


def _refuse_first(values: pd.Series, is_wrong: Array, rule: str) -> None:
    if is_wrong.any():
        row = int(is_wrong.argmax())
        place = f"row {row}" if isinstance(values.index, pd.RangeIndex) else repr(values.index[row])
        raise InputError(f"{values.name!r} is {values.tolist()[row]!r} for {place}. {rule}")
