"""The record that the stages of this package change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from viewfuse._runtime.types import Array
from viewfuse.pipeline import Stage


@dataclass(frozen=True)
class Components:
    """Each view's PC scores, for the training rows, and the stages that lead to them."""

    tables: tuple[Array, ...]  # with 0 where a view is absent
    names: tuple[str, ...]  # in the pipeline
    present: Array
    stages: tuple[Stage, ...]
    terms: tuple[str, ...] = ()  # what has changed them, in words; empty if nothing has

    def changed(
        self, tables: Sequence[Array], names: Sequence[str], stages: Sequence[Stage], *terms: str
    ) -> "Components":
        return replace(
            self,
            tables=tuple(tables),
            names=tuple(names),
            stages=(*self.stages, *stages),
            terms=(*self.terms, *terms),
        )
