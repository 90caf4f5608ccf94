"""What every method demands of its data."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.types import Array, Table
from viewfuse.data import Views
from viewfuse.data.sampling import Sample
from viewfuse.data.sparsity import is_mostly_zero
from viewfuse.errors import InputError, quoted
from viewfuse.fitting.parameters import whole
from viewfuse.preprocess.kinds import has_negatives
from viewfuse.preprocess.scaling import MAX_DENSE_VALUES, check_dense_size

MAX_VIEWS = 200
MAX_PAIRED_SAMPLES = 10_000
MAX_BATCHES = 2000
MIN_MEAN_BATCH = 3
FEW_BATCHES = 10
MAX_TINY_BATCHES = 0.05  # as a share of all batches
GLANCED_ROWS = 16  # enough to see whether a very large view is dense


def check_can_be_clustered(views: Views) -> None:
    whole(1, MAX_VIEWS).check("The number of views", len(views.names))
    if (n := views.present.any(axis=1).sum()) < 2:
        counted = "is 1 sample" if n else "is no sample"
        raise InputError(f"There {counted} with any values. Clustering takes at least 2.")


def check_batches(names: Sequence[str], batch: Array) -> None:
    if len(names) == 1:
        return
    if _is_measurement(names, np.bincount(batch)):
        raise InputError(
            f"`batch` has {len(names)} different numbers from {len(batch)} samples, such as "
            f"{quoted(names, 3)}, so it looks like a measurement. To remove its effect, give it "
            "with `adjust_for=` / `--adjust-for`. If the numbers do name batches, write them as "
            "text, such as 'plate 7'."
        )
    if MIN_MEAN_BATCH * len(names) > len(batch):
        raise InputError(
            f"`batch` has {len(names)} different labels for {len(batch)} samples, too many to tell "
            "a batch effect from a sample's own values. Give the donor, plate or site, not an ID."
        )
    whole(1, MAX_BATCHES).check("The number of batches", len(names))


def _is_measurement(names: Sequence[str], sizes: Array) -> bool:
    """Many numbers, which are fractions, or of which several belong to a sample or two."""
    try:
        numbers = np.array(names, float)
    except ValueError:
        return False
    are_rare = (sizes < MIN_MEAN_BATCH).mean() > MAX_TINY_BATCHES
    counts_up = not (numbers % 1).any() and numbers.min() <= 1 and np.ptp(numbers) < len(numbers)
    return len(names) > FEW_BATCHES and not counts_up and bool(are_rare or (numbers % 1).any())


def check_training_size(views: Views, max_samples: int) -> None:
    """Refuse a dense view past the limit before its rows are copied."""
    n_rows = min(len(views), max_samples)
    for name, table, has_view in zip(views.names, views.tables, views.present.T, strict=True):
        if n_rows * table.shape[1] <= MAX_DENSE_VALUES or sparse.issparse(table):
            continue
        known = np.flatnonzero(has_view)
        glance = take_rows(table, known[:: len(known) // GLANCED_ROWS + 1])
        if not is_mostly_zero(glance):
            check_dense_size((n_rows, table.shape[1]), name)


def check_enough_rows(sample: Sample, k: int) -> None:
    n_distinct = len(sample.distinct_rows)
    if k > n_distinct:
        raise InputError(
            f"There are {n_distinct} distinct samples to learn from, too few for {k} "
            "clusters. Ask for fewer clusters."
        )


def check_non_negative(scaled_tables: Sequence[Table], names: Sequence[str]) -> None:
    for name, table in zip(names, scaled_tables, strict=True):
        if has_negatives(table):
            raise InputError(
                f"View {name!r} has negative values, so it cannot be prepared as counts. "
                "Set its preparation to 'auto'."
            )


def check_pairs_fit(what: str, n_samples: int, remedy: str) -> None:
    """For a method that holds a value for every pair of the samples that it learns from."""
    if n_samples > MAX_PAIRED_SAMPLES:
        raise InputError(
            f"{what} holds several {n_samples} x {n_samples} matrices, and its limit is "
            f"{MAX_PAIRED_SAMPLES} samples. {remedy}, or lower max_samples."
        )
