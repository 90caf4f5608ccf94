"""The views and features that a model was fitted on, and how new data lines up with them."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._runtime.types import Array, Table
from viewfuse.data import Views, as_views
from viewfuse.data.blocks import Block
from viewfuse.data.columns.choices import Choices
from viewfuse.data.container import default_names
from viewfuse.data.values import plain_spelling
from viewfuse.errors import InputError


@dataclass(frozen=True)
class Source:
    """Where in new data one fitted view is found."""

    view: int
    columns: Array | None = None  # for each fitted feature its new column, or -1
    fill: Array | None = None  # the value for each feature that has no column

    def arrange(self, block: Table) -> Table:
        if self.columns is None or self.fill is None:
            return block
        block = block[:, self.columns.clip(0)]
        lacking = self.columns < 0
        if not lacking.any():
            return block
        if sparse.issparse(block):
            return sparse.csr_array(block.multiply(~lacking))
        return np.where(lacking, self.fill, block)


@dataclass(frozen=True)
class Alignment:
    """Turns a block of new data into one with the fitted views and features, in their order."""

    sources: Sequence[Source | None]  # None for a view that the new data lacks
    widths: tuple[int, ...]

    def __call__(self, block: Block) -> Block:
        n = len(block.present)
        tables = []
        present = np.zeros((n, len(self.sources)), bool)
        for view, source in enumerate(self.sources):
            if source is None:
                tables.append(sparse.csr_array((n, self.widths[view]), dtype=np.float32))
            else:
                tables.append(source.arrange(block.tables[source.view]))
                present[:, view] = block.present[:, source.view]
        return block._replace(tables=tuple(tables), present=present)


@dataclass(frozen=True)
class Schema:
    names: tuple[str, ...]
    widths: tuple[int, ...]
    features: tuple[tuple[str, ...] | None, ...]
    encodings: tuple[dict[str, Any] | None, ...] = ()  # descriptions, if any view has an encoding

    @classmethod
    def of(cls, views: Views, is_pairwise: bool) -> "Schema":
        """The column names of a kernel are sample IDs, which a model must not keep."""
        features = tuple(None if f is None or is_pairwise else tuple(f) for f in views.features)
        widths = tuple(table.shape[1] for table in views.tables)
        encodings = tuple(each.description() if each else None for each in views.encodings)
        return cls(views.names, widths, features, encodings if any(encodings) else ())

    def read(self, X: Any) -> Views:
        """New samples as views, with their columns and their text encoded as the fitted were."""
        if isinstance(X, Views) and not any(X.encodings):
            return X
        return as_views(X, self.choices())

    def choices(self) -> Choices:
        """How to read new samples, among which a fitted column may happen to be constant."""
        fitted: dict[str, Any] = dict.fromkeys(self.names)
        if self.encodings:
            from viewfuse.data.columns.encoding import Encoding

            described = zip(self.names, self.encodings, strict=True)
            fitted |= {name: Encoding.from_description(each) for name, each in described if each}
        plain = (
            own for name, own in zip(self.names, self.features, strict=True) if not fitted[name]
        )
        columns = {feature.partition("=")[0] for own in plain for feature in own or ()}
        return Choices(include=columns, fitted=fitted)

    def identity(self) -> Alignment:
        """For the data that the model was fitted on."""
        return Alignment([Source(view) for view in range(len(self.names))], self.widths)

    def match(self, views: Views, estimator: str) -> Alignment:
        sources: list[Source | None] = [None] * len(self.names)
        for new in range(len(views.names)):
            fitted = self._fitted_view(views, new)
            if (taken := sources[fitted]) is not None:
                raise InputError(
                    f"Views {views.names[taken.view]!r} and {views.names[new]!r} both match the "
                    f"model's view {self.names[fitted]!r}. Give only one of them."
                )
            sources[fitted] = self._source(views, new, fitted, estimator)
        return Alignment(sources, self.widths)

    def _fitted_view(self, views: Views, new: int) -> int:
        """Match by view name, else by feature names, else by position or width where it is safe."""
        name = views.names[new]
        features = views.features[new]
        is_unnamed = views.names == default_names(len(views.names))
        if name in self.names and not is_unnamed:
            return self.names.index(name)
        if features is not None:
            similar = [
                view
                for view, names in enumerate(self.features)
                if names and (_columns(names, features, self.names[view]) >= 0).mean() > 0.5
            ]
            if len(similar) == 1:
                return similar[0]
        was_unnamed = self.names == default_names(len(self.names))
        has_all_views = len(views.names) == len(self.names)
        if has_all_views and (is_unnamed or was_unnamed or len(self.names) == 1):
            return new
        width = views.tables[new].shape[1]
        if (is_unnamed or has_all_views) and self.widths.count(width) == 1:
            return self.widths.index(width)
        raise InputError(
            f"View {name!r} is none of the model's views {list(self.names)}. Name it as one of "
            "them (the key in a dict, or the name of the file), or leave it out."
        )

    def _source(self, views: Views, new: int, fitted: int, estimator: str) -> Source:
        name = self.names[fitted]
        wanted = self.features[fitted]
        given = views.features[new]
        if wanted is None or given is None:
            if (width := views.tables[new].shape[1]) != self.widths[fitted]:
                raise InputError(
                    f"View {name!r}: X has {width} features, but {estimator} is expecting "
                    f"{self.widths[fitted]} features as input. Give the columns it was fitted on."
                )
            return Source(new)
        if wanted == tuple(given):
            return Source(new)
        columns = _columns(wanted, given, name)
        # A category that no new sample has leaves no column, and is not missing but 0.
        categorical = {_plain(feature)[0] for feature in given if "=" in feature}
        is_level = np.array(["=" in f and _plain(f)[0] in categorical for f in wanted])
        if len(missing := np.flatnonzero((columns < 0) & ~is_level)):
            finding = (
                f"View {name!r} lacks {len(missing)} of the model's {len(wanted)} features, "
                f"such as {wanted[missing[0]]!r}."
            )
            if len(missing) > len(wanted) / 2:
                raise InputError(f"{finding} Check the spelling of its column names.")
            warnings.warn(f"{finding} They count as missing values.", stacklevel=2)
        return Source(new, columns, np.where(is_level, 0, np.nan).astype(np.float32))


def _columns(wanted: Sequence[str], given: Iterable[str], view: str) -> Array:
    """For each wanted feature its given column, or -1. Exact names go before other spellings."""

    def unprefixed(feature: str) -> tuple[str, ...]:
        """MuData puts the modality before the names of features, as in "rna:CD4"."""
        return _plain(feature.removeprefix(f"{view}:"))

    columns = np.full(len(wanted), -1)
    free = dict(enumerate(given))
    for spelling in (str, _plain, unprefixed):
        if not (lacking := np.flatnonzero(columns < 0).tolist()):
            break
        position = dict(zip(_numbered(map(spelling, free.values())), free, strict=True))
        keys = _numbered(spelling(wanted[feature]) for feature in lacking)
        columns[lacking] = [position.pop(key, -1) for key in keys]
        free = {column: free[column] for column in position.values()}
    return columns


def _plain(feature: str) -> tuple[str, ...]:
    """The plain spelling of a column, and of its level if it is a category."""
    return tuple(map(plain_spelling, feature.split("=", 1)))


def _numbered(names: Iterable[Hashable]) -> list[tuple[Hashable, int]]:
    """Repeated names match in order of appearance."""
    seen: Counter[Hashable] = Counter()
    keys = []
    for name in names:
        keys.append((name, seen[name]))
        seen[name] += 1
    return keys
