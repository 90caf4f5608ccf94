"""Which samples to ask about: typical ones where no answer has reached, and then doubtful ones."""

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.model.intake import Intake
from viewfuse.model.model import Model
from viewfuse.model.running import Results
from viewfuse.teaching.space import (
    MAX_ANCHORS,
    REACH,
    RECALLED,
    SCORES,
    drawn_rows,
    fit_space,
    rows_of,
    source_of,
)

# Tuned.
DOUBTFUL_SHARE = 0.1
MIN_REACH = 0.3


def ask(model: Model, intake: Intake, count: int, seed: int) -> Array:
    """Up to `count` rows, the most useful first."""
    is_taught = bool(model.written(RECALLED))
    source = SCORES if is_taught else source_of(model.pipeline)
    rows, values = _open_rows(model, intake, source, count, seed)
    if len(rows) <= count:
        return rows
    space = fit_space(values, source)
    if not is_taught:
        return rows[space.typical(np.arange(len(rows)), count)]

    is_unnamed = np.array([name is None for name in model.names])[values["labels"]]
    is_unreached = is_unnamed | (values[REACH] < MIN_REACH)
    n_groups = len(np.unique(values["labels"][is_unreached]))
    n_typical = min(max(n_groups, round(count * is_unreached.mean())), count)
    chosen = space.typical(np.flatnonzero(is_unreached), n_typical)
    if n_left := count - len(chosen):
        best = np.sort(values["probabilities"], axis=1)[:, ::-1]
        margins = best[:, 0] - best[:, 1:2].sum(axis=1)
        margins[chosen] = np.inf
        n_doubtful = max(int(DOUBTFUL_SHARE * len(rows)), 2 * n_left)
        doubtful = np.argsort(margins, kind="stable")[: min(n_doubtful, len(rows) - len(chosen))]
        chosen = np.append(chosen, space.typical(np.sort(doubtful), n_left))
    return rows[chosen]


def _open_rows(
    model: Model, intake: Intake, source: str, count: int, seed: int
) -> tuple[Array, Results]:
    """A random sample of the rows that have no answer. Equal rows count once."""
    runner, pipeline = intake
    wanted = model.written(
        source, "embedding", "labels", "present", RECALLED, REACH, "probabilities"
    )
    needed = size = max(MAX_ANCHORS, 2 * count)
    while True:
        rows = drawn_rows(runner.views, size, seed)
        values = runner.run(pipeline, wanted, rows)
        is_open = values["present"].any(axis=1)
        if RECALLED in values:
            is_open &= ~pipeline.step_for(RECALLED).are_answered(values[RECALLED])
        distinct = np.sort(np.unique(values[source].round(4), return_index=True, axis=0)[1])
        kept = distinct[is_open[distinct]][:needed]
        if 2 * len(kept) >= needed or size >= len(runner.views):
            return rows[kept], rows_of(values, kept)
        size *= 4
