"""A fitted model is a list of steps that turn named tables into other named tables.

It starts from "view0", "view1", ... and "given", the mask of the views that each sample has.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from viewfuse._runtime.types import Table

STEPS: dict[str, type["Step"]] = {}


class Step:
    """One computation on rows. A subclass is a frozen dataclass with a `__call__`.

    Its `op` and its fields are the model file's format. So it holds every number that it uses,
    and it never changes its meaning: a new meaning takes a new version in `op`.
    """

    op: ClassVar[str]
    needs_all_rows: ClassVar[bool] = False  # if so, it cannot run a block at a time

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "op"):
            STEPS[cls.op] = cls

    @property
    def takes_tensors(self) -> bool:
        """Whether it also runs with its arrays and its dense inputs on a device."""
        return False

    if TYPE_CHECKING:

        def __call__(self, *inputs: Any, **_: Any) -> Any: ...


class PortableStep(Step):
    """A step whose one implementation serves NumPy arrays and PyTorch tensors."""

    @property
    def takes_tensors(self) -> bool:
        return True


class Stage(NamedTuple):
    """A step, with the names of what it reads and writes."""

    step: Step
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def stage(step: Step, inputs: Iterable[str], *outputs: str) -> Stage:
    return Stage(step, tuple(inputs), outputs)


def chain(steps: Sequence[Step], source: str, target: str) -> list[Stage]:
    """Steps of one input, in turn. All but the first may overwrite that input."""
    first, *others = steps
    return [stage(first, [source], target), *(stage(step, [target], target) for step in others)]


def for_each(steps: Iterable[Step], sources: Iterable[str], targets: Iterable[str]) -> list[Stage]:
    """One step for each source, such as one for each view."""
    triples = zip(steps, sources, targets, strict=True)
    return [stage(step, [source], target) for step, source, target in triples]


def apply(steps: Iterable[Step], table: Table) -> Table:
    """Run steps of one input in turn."""
    for step in steps:
        table = step(table)
    return table


def view_inputs(n_views: int) -> list[str]:
    return [f"view{view}" for view in range(n_views)]


class Pipeline(tuple[Stage, ...]):
    """Stages, in the order in which they run."""

    def leading_to(self, wanted: Iterable[str], known: Iterable[str] = ()) -> "Pipeline":
        """The stages that it takes to get from the `known` values to the `wanted` ones."""
        known = set(known)
        needed = set(wanted) - known
        kept = []
        for candidate in reversed(self):
            if needed.intersection(candidate.outputs):
                kept.append(candidate)
                needed.difference_update(candidate.outputs)
                needed.update(set(candidate.inputs) - known)
        return Pipeline(reversed(kept))

    def run(
        self,
        known: Mapping[str, Table],
        wanted: Sequence[str],
        call: Callable[..., Any] = operator.call,
    ) -> tuple[Table, ...]:
        """`call(step, *inputs)` runs one step."""
        values = dict(known)
        for step, inputs, outputs in self.leading_to(wanted, known):
            result = call(step, *(values[name] for name in inputs))
            values.update(zip(outputs, result if len(outputs) > 1 else [result], strict=True))
        return tuple(values[name] for name in wanted)

    def with_step(self, name: str, step: Step) -> "Pipeline":
        """With another step in place of the one that writes this value."""
        return Pipeline(each._replace(step=step) if name in each.outputs else each for each in self)

    def with_stage_after(self, added: Stage) -> "Pipeline":
        """With one more stage, after the last one that writes the same value."""
        place = max(i for i, each in enumerate(self) if added.outputs[0] in each.outputs) + 1
        return Pipeline([*self[:place], added, *self[place:]])

    def step_for(self, name: str) -> Any:
        """The last step that writes this value, or None."""
        return next((each.step for each in reversed(self) if name in each.outputs), None)
