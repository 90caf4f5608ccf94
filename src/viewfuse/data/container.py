"""`Views`: tables that describe the same samples, row for row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from viewfuse._runtime.chunks import is_dask
from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Table, as_sparse
from viewfuse.data.checks import as_table, refuse_infinite, rows_with_values
from viewfuse.data.hashing import hash_views
from viewfuse.data.interchange import as_pandas, is_pandas_frame
from viewfuse.data.metadata import as_batch, as_coordinates, as_covariates, as_graphs
from viewfuse.data.sparsity import is_mostly_zero
from viewfuse.data.survey import Survey, survey
from viewfuse.errors import InputError

if TYPE_CHECKING:
    from viewfuse.data.columns.encoding import Encoding

LIKELY_SAMPLE = 16_384  # that of the default method, kept in case it is fitted next
GLANCED_ROWS = 64  # enough to choose a storage, which never changes a result


class Views:
    """Feature tables whose rows are the same samples, in the same order.

    Parameters
    ----------
    tables : list or dict of (n_samples, n_features) arrays, sparse matrices or data frames
        Arrays are not copied. The keys of a dict name the views.
    names : list of str, optional
        By default "view0", "view1" and so on.
    ids : (n_samples,) array of str, optional
    features : list, optional
        For each view its feature names, or None. By default, those of a data frame's columns.
    present : (n_samples, n_views) array of bool, optional
        False where a sample lacks a view. A row that is all NaN is absent in any case.
    truth : (n_samples,) array, optional
        Known labels, None or NaN where unknown. They are for scoring; no method sees them.
    batch : (n_samples,) or (n_samples, n_factors) array, optional
        Each sample's donor, plate or site.
    adjust_for : DataFrame, Series, dict of columns or array, optional
        Nuisance covariates, such as purity, age or sex, whose effects are removed. Text and
        categorical columns are categories. A missing value counts as typical.
    coordinates : (n_samples, 2) or (n_samples, 3) array, optional
        Each sample's position, as in a tissue.
    graphs : list of (n_samples, n_samples) arrays or sparse matrices, optional
        Links between the samples, with weights that are not negative.
    notes : list of str
        What a reader decided or left out, for the user to see.

    Attributes
    ----------
    tables, names, features : tuples with one entry for each view
    ids, truth, batch, coordinates : arrays, or None where not given
    adjust_for : dict of arrays, or None
    graphs : tuple of sparse arrays, or None
    present : (n_samples, n_views) array of bool
    notes : tuple of str
    encodings, cells : tuples with one entry for each view
        For a view that was made from the columns of an ordinary table: how, and that table as a
        DataFrame. None for the others.

    Notes
    -----
    `views[rows]` takes samples, with all that they carry; graphs are cut on both axes. A batch,
    coordinates and graphs are never features.

    Examples
    --------
    >>> views = Views({"rna": np.ones((4, 3)), "protein": np.ones((4, 2))})
    >>> views.shape, views[:2].shape
    ((4, 5), (2, 5))
    """

    _survey: Survey | None = None  # of lazy tables, once they have been read

    def __init__(
        self,
        tables: Sequence[Table] | Mapping[str, Table],
        *,
        names: Sequence[str] | None = None,
        ids: ArrayLike | None = None,
        features: Sequence[ArrayLike | None] | None = None,
        present: ArrayLike | None = None,
        truth: ArrayLike | None = None,
        batch: ArrayLike | None = None,
        adjust_for: Any = None,
        coordinates: ArrayLike | None = None,
        graphs: Any = None,
        notes: Sequence[str] = (),
    ) -> None:
        if isinstance(tables, Mapping):
            names, tables = list(tables), list(tables.values())
        if not len(tables):
            raise InputError("There are no views. Give at least one table of samples by features.")
        self.names = tuple(map(str, default_names(len(tables)) if names is None else names))
        _check_length("names", self.names, len(tables), "views")
        _check_unique("The view name", self.names)
        tables = [as_pandas(table) for table in tables]
        _check_row_order(tables, self.names)
        self.tables = tuple(map(as_table, tables, self.names))
        self.encodings: tuple[Encoding | None, ...] = (None,) * len(tables)
        self.cells: tuple[Any, ...] = (None,) * len(tables)
        self._check_row_counts()

        self.ids = None if ids is None else _as_text(ids)
        if self.ids is not None:
            _check_length("ids", self.ids, len(self), "samples")
            _check_unique("The sample ID", self.ids)
        self.truth = None if truth is None else np.asarray(truth)
        if self.truth is not None:
            _check_length("truth", self.truth, len(self), "samples")
        self.features = self._checked_features(features or list(map(_column_names, tables)))
        self.notes = tuple(notes)
        n = len(self)
        self.batch = None if batch is None else as_batch(batch, n)
        self.adjust_for = None if adjust_for is None else as_covariates(adjust_for, n, self.ids)
        self.coordinates = None if coordinates is None else as_coordinates(coordinates, n, self.ids)
        self.graphs = None if graphs is None else as_graphs(graphs, n, self.ids)

        shape = n, len(self.tables)
        self._claimed = np.broadcast_to(True, shape) if present is None else np.array(present, bool)
        if self._claimed.shape != shape:
            raise InputError(
                f"`present` has shape {self._claimed.shape}. Give one row for each sample and "
                f"one column for each view: {shape}."
            )
        if not self.is_lazy:
            columns = zip(self.tables, self.names, self.features, strict=True)
            self.present = np.column_stack([rows_with_values(*view, self.ids) for view in columns])
            self.present &= self._claimed

    @property
    def is_lazy(self) -> bool:
        """Whether any table is a Dask array. Its values are then checked when first needed."""
        return any(map(is_dask, self.tables))

    @cached_property
    def present(self) -> Array:
        """For each sample and view, whether the sample has the view."""
        self.survey(LIKELY_SAMPLE, seed=0)
        return self.present

    def survey(self, size: int, seed: int) -> None:
        """Read lazy tables, if that is still to do, and keep the rows that such a sample takes."""
        if "present" in vars(self):
            return
        found = survey(self.tables, self._claimed, size, seed)
        for view in zip(found.infinite.T, self.tables, self.names, self.features, strict=True):
            refuse_infinite(*view, self.ids)
        self.present, self.row_hashes = found.present, found.hashes
        self._survey = found

    @property
    def shape(self) -> tuple[int, int]:
        """Samples, and features in all views together."""
        return len(self), sum(table.shape[1] for table in self.tables)

    @cached_property
    def row_hashes(self) -> Array:
        """For each sample and view, a hash of its values, by which rows are drawn."""
        present = self.present  # a survey gives the hashes too
        return (
            vars(self)["row_hashes"]
            if "row_hashes" in vars(self)
            else hash_views(self.tables, present)
        )

    def __len__(self) -> int:
        return int(self.tables[0].shape[0])

    def __getitem__(self, rows: Any) -> "Views":
        """Choose samples by position, slice or mask."""
        if isinstance(rows, tuple) and rows[1:] == (...,):  # how scikit-learn asks for rows
            rows = rows[0]
        if isinstance(rows, str):
            raise TypeError(f"Views are indexed by row. For one view, use .select({rows!r}).")
        if not isinstance(rows, slice):
            rows = np.atleast_1d(np.arange(len(self))[rows])
        return self._with_rows(rows, [table[rows] for table in self.tables])

    def in_memory(self, rows: Array) -> "Views":
        """A copy of these samples, read from wherever they are stored, without their truth."""
        if self._survey is not None and self._survey.is_kept[rows].all():
            places = np.searchsorted(np.flatnonzero(self._survey.is_kept), rows)
            tables = [table[places] for table in self._survey.kept]
        else:
            tables = in_parallel(partial(_read_rows, rows=rows), self.tables)
        chosen = self._with_rows(rows, tables)
        chosen.truth = None
        return chosen

    def select(self, *names: str) -> "Views":
        """The same samples with only the named views.

        Parameters
        ----------
        *names : str

        Returns
        -------
        Views
        """
        for name in names:
            if name not in self.names:
                raise InputError(f"There is no view {name!r}. Choose from {list(self.names)}.")
        positions = [self.names.index(name) for name in names]
        chosen = self._copy()
        chosen.names = names
        chosen.tables = tuple(self.tables[v] for v in positions)
        chosen.features = tuple(self.features[v] for v in positions)
        chosen.present = self.present[:, positions]
        chosen.encodings = tuple(self.encodings[v] for v in positions)
        # A model would make the other views again from their columns.
        unused = _columns_of(self.encodings) - _columns_of(chosen.encodings)
        chosen.cells = tuple(
            None
            if (cells := self.cells[v]) is None
            else cells.drop(columns=unused, errors="ignore")
            for v in positions
        )
        return chosen

    def __repr__(self) -> str:
        shapes = zip(self.names, self.present.sum(axis=0), self.tables, strict=True)
        views = ", ".join(f"{name!r}: {rows} x {table.shape[1]}" for name, rows, table in shapes)
        return f"Views({len(self)} samples; {views})"

    def _copy(self) -> "Views":
        self.survey(LIKELY_SAMPLE, seed=0)
        copied = copy(self)
        vars(copied).pop("row_hashes", None)
        copied._survey = None
        return copied

    def _with_rows(self, rows: Array | slice, tables: Sequence[Table]) -> "Views":
        chosen = self._copy()
        chosen.tables = tuple(tables)
        chosen.cells = tuple(None if cells is None else cells.iloc[rows] for cells in self.cells)
        for name in ("present", "ids", "truth", "batch", "coordinates"):
            if (values := getattr(self, name)) is not None:
                setattr(chosen, name, values[rows])
        if self.adjust_for is not None:
            chosen.adjust_for = {name: values[rows] for name, values in self.adjust_for.items()}
        if self.graphs is not None:
            chosen.graphs = tuple(graph[rows][:, rows] for graph in self.graphs)
        return chosen

    def _check_row_counts(self) -> None:
        for name, table in zip(self.names, self.tables, strict=True):
            if table.shape[0] != len(self):
                remedy = (
                    "Its columns match: transpose it, so that samples are rows."
                    if table.shape[1] == len(self)
                    else "Give every view one row for each sample, or give the tables sample IDs."
                )
                raise InputError(
                    f"View {name!r} has {table.shape[0]} rows, but view {self.names[0]!r} has "
                    f"{len(self)}. {remedy}"
                )

    def _checked_features(self, features: Sequence[ArrayLike | None]) -> tuple[Array | None, ...]:
        _check_length("features", features, len(self.tables), "views")
        texts = tuple(None if labels is None else _as_text(labels) for labels in features)
        for name, table, labels in zip(self.names, self.tables, texts, strict=True):
            if labels is not None:
                _check_length("features", labels, table.shape[1], f"columns in view {name!r}")
        return texts


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"view{v}" for v in range(count))


def _read_rows(table: Table, rows: Array) -> Table:
    """A whole table that is mostly zeros is stored sparse, which makes the copy a small one."""
    takes_all = isinstance(table, np.ndarray) and len(rows) == len(table)
    if takes_all and is_mostly_zero(table[rows[:GLANCED_ROWS]]):
        table = as_sparse(table)
    return take_rows(table, rows)


def _columns_of(encodings: Sequence["Encoding | None"]) -> set[str]:
    return {column for encoding in encodings if encoding for column in encoding.columns}


def _as_text(values: Any) -> Array:
    # Python strings: a fixed-width array would pad every name to the longest.
    return np.array([str(value) for value in values], dtype=object)


def _column_names(table: Any) -> Array | None:
    if not is_pandas_frame(table):
        return None
    from viewfuse.data.columns.parsing import only_counts, texts

    return None if only_counts(table.columns) else texts(table.columns)


def _check_row_order(tables: Sequence[Any], names: Sequence[str]) -> None:
    """Rows are paired by position, so frames must not list the same samples in other orders."""
    indexed = [(n, t.index) for n, t in zip(names, tables, strict=True) if is_pandas_frame(t)]
    named = [(name, index) for name, index in indexed if index.dtype.kind == "O" or index.name]
    for (first, ours), (second, theirs) in pairwise(named):
        if not ours.equals(theirs) and set(ours) == set(theirs):
            raise InputError(
                f"Views {first!r} and {second!r} list the same samples in different orders. Sort "
                "them alike, or give the frames straight to the estimator, which joins them on ID."
            )


def _check_length(argument: str, values: Any, expected: int, things: str) -> None:
    if len(values) != expected:
        raise InputError(
            f"`{argument}` has {len(values)} entries for {expected} {things}. Give one for each."
        )


def _check_unique(what: str, values: Any) -> None:
    if len(set(values)) < len(values):
        repeated, count = Counter(values).most_common(1)[0]
        raise InputError(f"{what} {repeated!r} occurs {count} times. Make each one unique.")
