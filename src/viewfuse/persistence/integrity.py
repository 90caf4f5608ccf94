"""Whether the arrays of a model file are those that were saved.

A file records a checksum of each array, which settles it for any step. The first releases wrote
none, so their files are checked for what every fit of theirs left true: no array holds NaN, and
each axis is as long as something that it meets.
"""

import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._runtime.types import Array, Table, stored_values
from viewfuse.pipeline import Pipeline, view_inputs

# Facts about the files without checksums, by the name of a field. They never change.
_MAY_HOLD_NAN = {"evidence", "silhouette", "null, low", "null, high"}
_FREE_AXIS = {"hashes": 0, "centres": 0, "axes": 1}  # nothing else need be as long as it


def checksums(arrays: Mapping[str, Array]) -> dict[str, int]:
    """The CRC-32 of each array's shape and values, whatever its order in memory."""
    return {
        name: zlib.crc32(array.tobytes(), zlib.crc32(f"{array.dtype.str}{array.shape}".encode()))
        for name, array in arrays.items()
    }


def check_without_checksums(content: Mapping[str, Any], pipeline: Pipeline) -> None:
    """`content` is the decoded manifest, and `pipeline` has its steps."""
    widths, provenance = content["views"]["widths"], content["provenance"]
    for name, array in _arrays(content):
        if name not in _MAY_HOLD_NAN and np.isnan(stored_values(array)).any():
            raise ValueError(f"{name!r} holds NaN.")
    for scale, width in zip(content["scales"], widths, strict=False):  # kernels have no scales
        if scale is not None:
            _check_scale(scale, width)
    _check_axes(provenance["view_weights"], [len(widths)])
    _check_axes(provenance["k_choice"], [])
    if (walk := pipeline.step_for("walk")) is not None:
        _check_axes(provenance["graph_weights"], walk.weights.shape)
    classifier = pipeline.step_for("labels")
    if classifier.labels.max() >= len(classifier.centres):
        raise ValueError("A cluster has no centre.")
    _try_on_blank_row(pipeline, widths)


def _try_on_blank_row(pipeline: Pipeline, widths: Iterable[int]) -> None:
    """Running the steps shows how wide the tables are that each one meets."""

    def run_and_check(step: Any, *inputs: Table) -> Any:
        record = {each.name: getattr(step, each.name) for each in fields(step)}
        sides = [n for _, array in _arrays(record) if array.ndim == 2 for n in array.shape]
        if len(inputs) == 1 and sides and inputs[0].shape[1] not in sides:
            raise ValueError("No matrix fits the input.")  # a sparse product would not notice
        result = step(*inputs)
        tables = [table for _, table in _arrays((inputs, result))]
        _check_axes(record, [len(inputs), *(n for table in tables for n in table.shape[1:])])
        return result

    rows = [sparse.csr_array((1, width), dtype=np.float32) for width in widths]
    known = dict(zip(view_inputs(len(rows)), rows, strict=True))
    known["given"] = np.ones((1, len(rows)), bool)
    known["batch"] = np.zeros(1, np.int32)
    known["walk"] = sparse.eye_array(1, format="csr", dtype=np.float32)  # a row alone stays put
    written = {name for each in pipeline for name in each.outputs}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        pipeline.run(known, sorted(written), run_and_check)


def _check_scale(scale: Mapping[str, Any], width: int) -> None:
    """A scale is no step, so the blank row does not pass through it."""
    shapes = {
        "means": (width,),
        "deviations": (width,),
        "centres": (max(len(scale["centres"]), 1), len(scale["probes"])),
        "quantiles": (129,),
        "ranges": (2, 3),
    }
    if any(scale[name].shape != shape for name, shape in shapes.items()):
        raise ValueError("The arrays of a scale do not fit its view.")


def _check_axes(record: Any, met: Iterable[int]) -> None:
    """Each axis must be as long as another in the `record`, or as a length that it has `met`."""
    axes = [
        (name, length)
        for name, array in _arrays(record)
        for axis, length in enumerate(array.shape)
        if axis != _FREE_AXIS.get(name)
    ]
    counts = Counter([*met, *(length for _, length in axes)])
    for name, length in axes:
        if counts[length] == 1:
            raise ValueError(f"{name!r} has an axis of length {length}, which fits nothing.")


def _arrays(value: Any, name: str = "") -> Iterator[tuple[str, Table]]:
    """The arrays at any depth, each with the name of its field."""
    if isinstance(value, np.ndarray) or sparse.issparse(value):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _arrays(item, key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _arrays(item, name)
