"""Run a pipeline's steps where they belong. On a device, a block goes up once and stays there."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from inspect import getmembers
from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._runtime.device import from_tensor, own_stream, to_tensor, use_device, uses_torch
from viewfuse._runtime.types import Array, Table
from viewfuse.pipeline import Pipeline, Step

# One thread uploads a step. A second copy would replace the first, whose memory could then be used
# again while another stream still reads it. The lock is not a field, since Dask pickles those.
_uploading = threading.Lock()


@dataclass(eq=False)
class PlacedPipeline:
    """It takes and returns arrays on the host. A step's own arrays go up when first needed."""

    pipeline: Pipeline
    wanted: Sequence[str]
    device: str | None = None  # for a Dask worker, which does not inherit the client's choice
    _uploaded: dict[Step, Step] = field(default_factory=dict)

    def __call__(self, known: Mapping[str, Table]) -> tuple[Array, ...]:
        with nullcontext() if self.device is None else use_device(self.device):
            return self._on_device(known) if uses_torch() else self.pipeline.run(known, self.wanted)

    def _on_device(self, known: Mapping[str, Table]) -> tuple[Array, ...]:
        tensors: dict[int, tuple[Any, Any]] = {}  # each keeps its array, whose `id` is the key

        def upload(value: Any) -> Any:
            if isinstance(value, np.ndarray) and id(value) not in tensors:
                tensors[id(value)] = value, to_tensor(value, waits=False)
            return tensors[id(value)][1] if isinstance(value, np.ndarray) else value

        def call(step: Any, *inputs: Any) -> Any:
            if not step.takes_tensors or any(map(sparse.issparse, inputs)):
                return step(*map(from_tensor, inputs))
            with _uploading:
                if step not in self._uploaded:
                    self._uploaded[step] = _with_tensors(step)
            return self._uploaded[step](*map(upload, inputs))

        with own_stream():
            return tuple(map(from_tensor, self.pipeline.run(known, self.wanted, call)))


def _with_tensors(step: Any) -> Step:
    def moved(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(moved, value))
        return to_tensor(value) if isinstance(value, np.ndarray) else value

    copy = replace(step, **{each.name: moved(getattr(step, each.name)) for each in fields(step)})
    # What a step caches is computed now, by one thread: from Python 3.12 `cached_property` has no
    # lock, and CUDA raises if two threads make the first call of `torch.linalg` together.
    for name, _ in getmembers(type(step), lambda member: isinstance(member, cached_property)):
        getattr(copy, name)
    return copy
