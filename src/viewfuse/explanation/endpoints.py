"""Which columns of a clinical table are survival times, and which event belongs to each.

A name is reduced to its topic: what is left without units and words that all endpoints share.
`PFS_MONTHS` and `Progression Free Status` have the topic "pfs", and so are a pair. Overall survival
has the empty topic, and `IDH status` one that no time has.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data.values import as_text
from viewfuse.errors import InputError, quoted
from viewfuse.explanation import outcomes
from viewfuse.explanation.outcomes import Outcome

SAME_ORDER = 0.999  # the rank correlation of one time in two units, one of them rounded
MAX_EVENT_CODES = 8  # as in "Living", "Died of Disease", "Died of Other Causes" and "Unknown"

_SYNONYMS = {
    **{f"{unit}s": unit for unit in ("day", "week", "month", "year", "event")},
    **dict.fromkeys(["dead", "died", "deceased", "mortality"], "death"),
    **dict.fromkeys(["fu", "followup", "contact"], "follow"),
    **dict.fromkeys(["censor", "censoring", "cens", "cnsr"], "censored"),
    **dict.fromkeys(["living", "survived", "survivor"], "alive"),
    **dict.fromkeys(["stat", "ind", "indicator"], "status"),
    **dict.fromkeys(["progress", "progressed"], "progression"),
    **dict.fromkeys(["relapsed", "recurrence", "recurred"], "relapse"),
    "surv": "survival",
    "duration": "time",
}
_SPELLED_OUT = {
    "os": {"overall"},
    "dss": {"disease", "specific"},
    "dfs": {"disease", "free"},
    "efs": {"event", "free"},
    "pfs": {"progression"},
    "rfs": {"relapse"},
}
_ENDPOINTS = {*_SPELLED_OUT, "pfi", "dfi", "dmfs", "mfs", "css", "ttp"}
_UNITS = {"day", "week", "month", "year"}
_TIME = {*_UNITS, "time"}
_SURVIVAL = {*_ENDPOINTS, "survival", "death", "follow", "alive"}
_STATUS = {"event", "status", "vital", "death"}
_EVENT = {*_STATUS, *_ENDPOINTS, "alive", "censored", "survival"}
_SHARED = {*_TIME, *_STATUS, "os", "survival", "follow", "alive", "censored", "free"}
_SHARED |= {"to", "of", "in", "is", "at", "or", "up", "ups", "last", "known", "observed"}
_SHARED |= {"patient", "patients", "cases", "demographic", "diagnoses", "ch1"}  # portals' prefixes


class Endpoint(NamedTuple):
    """The columns of one reading.

    Of several `times`, the first is that of the event, and the others are those of follow-up.
    `value` marks an event, where neither the column's name nor its values say what does.
    """

    times: tuple[Any, ...]
    event: Any
    value: str | None = None

    def __str__(self) -> str:
        """As `--survival` takes it."""
        event = str(self.event) if self.value is None else f"{self.event}={self.value}"
        return ",".join(f'"{n}"' if "," in n else n for n in [*map(str, self.times), event])


class Clinical(NamedTuple):
    """A table's columns by their role. Those about survival are never tested one by one."""

    ordinary: pd.DataFrame
    outcomes: dict[Endpoint, Outcome]
    unusable: dict[Any, str]  # the reason for each time that makes no outcome


def sort_columns(frame: pd.DataFrame) -> Clinical:
    words = {name: _words(name) for name in frame.columns[~frame.columns.duplicated(keep=False)]}
    events = [name for name, own in words.items() if own & _EVENT and _is_event(frame[name], own)]
    times = [n for n, own in words.items() if n not in events and _is_time(frame[n], own)]

    found: dict[Endpoint, Outcome] = {}
    unusable: dict[Any, str] = {}
    held = set()
    for group in _time_groups(times, words):
        own = words[group[0]]
        partners = [event for event in events if _topic(words[event]) == _topic(own)]
        if partners or own & _SURVIVAL:
            held |= {*group, *partners}
            read, reason = _read_any(frame, group, _closest(partners, own, words))
            found |= read
            unusable |= {} if read else {group[0]: reason}
    return Clinical(frame.drop(columns=list(held)), _distinct(found), unusable)


def choose_outcome(frame: pd.DataFrame, source: str, names: Sequence[str] = ()) -> Outcome:
    """The outcome that `names` mean, or else the only one that the table can be read as.

    `names` are the times and then the event, as EVENT or EVENT=VALUE; or an endpoint, such as OS.
    """
    if len(names) > 1:
        return _read(frame, _named(frame, source, names))
    clinical = sort_columns(frame)
    found = clinical.outcomes
    if names:
        topic = _topic(_words(names[0]))
        found = {e: o for e, o in found.items() if _topic(_words(e.event)) == topic}
    if len(found) == 1:
        return next(iter(found.values()))
    if clinical.outcomes:
        problem = (
            "has more than one survival endpoint" if found else f"has no endpoint {names[0]!r}"
        )
        raise InputError(f"{source} {problem}. {choices(clinical)}")
    if frame.shape[1] == 2 and not names and not clinical.unusable:
        return _read(frame, Endpoint((frame.columns[0],), frame.columns[1]))
    reasons = list(dict.fromkeys(clinical.unusable.values()))[:3]
    raise InputError(
        " ".join([f"No survival time and event can be read from {source}.", *reasons])
        + f" Name them as in --survival FILE:TIME,EVENT. The columns are: {quoted(frame, 20)}."
    )


def choices(clinical: Clinical) -> str:
    listing = quoted(clinical.outcomes, 12)
    return f"Choose with --survival [FILE:]COLUMNS or survival=, from: {listing}."


def _named(frame: pd.DataFrame, source: str, names: Sequence[str]) -> Endpoint:
    *times, event = names
    value = None
    if event not in frame and "=" in event:
        event, _, value = event.rpartition("=")
    for name in (*times, event):
        if (count := list(frame.columns).count(name)) != 1:
            raise InputError(
                f"{source} has {count or 'no'} columns named {name!r}. "
                f"Choose from: {quoted(frame, 20)}."
            )
    return Endpoint(tuple(times), event, value)


def _read_any(
    frame: pd.DataFrame, times: tuple[Any, ...], events: list[Any]
) -> tuple[dict[Endpoint, Outcome], str]:
    """The outcomes that these times make with any of the events, and else the reason."""
    found, reason = {}, f"{times[0]!r} is a survival time without a clear event."
    for endpoint in (Endpoint(times, event) for event in events):
        try:
            found[endpoint] = _read(frame, endpoint)
        except InputError as error:
            reason = str(error)
    return found, reason


def _read(frame: pd.DataFrame, endpoint: Endpoint) -> Outcome:
    events = _events(frame[endpoint.event], endpoint)
    first, *follow_ups = endpoint.times
    times = outcomes.as_times(frame[first])
    outcomes.refuse_negative(frame[first], (times < 0) & (events == 1))
    time_source = str(first)
    if follow_ups:
        latest = np.fmax.reduce([outcomes.as_times(frame[name]) for name in follow_ups])
        times = np.where(events == 1, times, latest)
        later = "the later of " * (len(follow_ups) > 1) + " and ".join(map(str, follow_ups))
        time_source += f" for an event, and otherwise {later}"
    # TCGA has last contacts before the diagnosis. Such a sample is never at risk.
    times = np.where(times < 0, np.nan, times)
    event_source = f"{endpoint.event} = {outcomes.event_values(frame[endpoint.event], events)}"
    return Outcome(times, events, time_source, event_source, (*endpoint.times, endpoint.event))


def _events(column: pd.Series, endpoint: Endpoint) -> Array:
    if endpoint.value is not None:
        events = outcomes.events_where(column, endpoint.value)
        if not (events == 1).any():
            raise InputError(
                f"{column.name!r} is never {endpoint.value!r}. "
                f"Its values are: {quoted(map(as_text, column.dropna().unique()))}."
            )
        return events
    own = _words(column.name)
    # "censored" is 1 for an event in many tables, and "survival" or "relapse-free" in some.
    is_unclear = "censored" in own or bool(own & {"survival", "free"} and not own & _STATUS)
    is_unclear |= {"event", "free"} <= own and "status" not in own
    is_unclear |= {"alive", "death"} <= own
    if is_unclear and outcomes.holds_answers(column):
        values = sorted(set(map(as_text, column.dropna().unique())))
        readings = " or ".join(repr(str(endpoint._replace(value=value))) for value in values[:3])
        raise InputError(
            f"Tables differ on which value of {column.name!r} is the event. "
            f"Say which with --survival or survival=: {readings}."
        )
    remedy = f"; or name the event's value, as in --survival {endpoint._replace(value='VALUE')}"
    return outcomes.as_events(column, "alive" not in own, remedy)


def _time_groups(times: list[Any], words: dict[Any, set[str]]) -> list[tuple[Any, ...]]:
    """A time to death goes with the times of follow-up in its unit. All others stand alone."""
    overall = [name for name in times if not _topic(words[name])]
    deaths = [name for name in overall if "death" in words[name]]
    follow_ups = [n for n in overall if words[n] & {"follow", "alive"} and n not in deaths]
    groups = [
        (death, *(name for name in follow_ups if words[name] & _UNITS == words[death] & _UNITS))
        for death in deaths
    ]
    return groups + [(name,) for name in times if not any(name in group for group in groups)]


def _closest(events: list[Any], time: set[str], words: dict[Any, set[str]]) -> list[Any]:
    """Of `OS_STATUS` and `vital_status`, the first belongs to `OS_MONTHS`."""
    return [event for event in events if ("os" in words[event]) == ("os" in time)] or events


def _distinct(found: dict[Endpoint, Outcome]) -> dict[Endpoint, Outcome]:
    """Of readings that agree, such as days and months, the one that covers most samples."""
    kept: list[Endpoint] = []
    for endpoint in sorted(
        found, key=lambda each: (-found[each].is_complete.sum(), len(each.times))
    ):
        topic = _topic(_words(endpoint.event))
        rivals = [found[other] for other in kept if _topic(_words(other.event)) == topic]
        if not any(_agree(found[endpoint], rival) for rival in rivals):
            kept.append(endpoint)
    return {endpoint: outcome for endpoint, outcome in found.items() if endpoint in kept}


def _agree(one: Outcome, other: Outcome) -> bool:
    both = one.is_complete & other.is_complete
    times = pd.DataFrame({"one": one.times[both], "other": other.times[both]})
    correlation = times.corr("spearman").to_numpy()[0, 1]
    return np.array_equal(one.events[both], other.events[both]) and correlation >= SAME_ORDER


def _words(name: Any) -> set[str]:
    """ "OS_MONTHS", "osMonths" and "futime" are each two words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()
    spaced = re.sub(r"^(fu|surv|os|pfs|dfs|rfs)(?=time|stat|event|cens)", r"\1 ", spaced)
    words = {_SYNONYMS.get(word, word) for word in re.findall("[a-z0-9]+", spaced)}
    for endpoint, phrase in _SPELLED_OUT.items():
        if phrase <= words:
            words = (words - phrase) | (phrase & _SHARED) | {endpoint}
    return words


def _topic(words: set[str]) -> set[str]:
    return words - _SHARED


def _is_event(values: pd.Series, words: set[str]) -> bool:
    """Two unknown codes may be an event too, but a "status" of "treated" or "control" is none."""
    if (n_codes := values.nunique()) <= MAX_EVENT_CODES:
        with suppress(InputError):
            return not np.isnan(outcomes.as_events(values)).all()
    return n_codes == 2 and (pd.api.types.is_numeric_dtype(values) or words != {"status"})


def _is_time(values: pd.Series, words: set[str]) -> bool:
    is_plain = words & _TIME and not _topic(words) and values.nunique() > 2
    if not (is_plain or words & _SURVIVAL) or words & {"age", "date", "cause"}:
        return False
    if words & {"status", "vital"} and not words & _TIME:
        return False
    try:
        known = pd.Series(outcomes.as_times(values)).dropna()
    except InputError:
        return bool(words & _TIME and words & _SURVIVAL)  # reading it will name the faulty cell
    is_calendar_year = "year" in words and known.min() > 1800
    return len(known) > 0 and not is_calendar_year
