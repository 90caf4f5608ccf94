"""The model file: a NumPy archive of plain arrays and one JSON manifest, with no pickle.

The names and fields of `_RECORDS` are the format. Changing one takes a new `FORMAT_VERSION` and a
migration in `load`; docs/model-file.md describes them.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from viewfuse._runtime.types import Array
from viewfuse.errors import InputError
from viewfuse.methods import METHODS, MultiViewClustering
from viewfuse.persistence.atomic import staged

FORMAT_VERSION = 1
MAX_BYTES = 16 * 2**30
_ATTRIBUTES = ("predictor_", "view_weights_", "seed_", "k_choice_")
_DAMAGE = (
    *(ValueError, KeyError, TypeError, AttributeError, EOFError, OSError),
    *(RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error),
)


def save(model: MultiViewClustering, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write what `predict` and `transform` need. Per-sample results and IDs are not saved."""
    check_is_fitted(model)
    if model.method_name not in METHODS:
        raise InputError(
            f"A model of the method {model.method_name!r} could not be loaded again. "
            "List the method in viewfuse.methods.METHODS first."
        )
    parameters = model.get_params() | {"random_state": model.seed_}
    del parameters["device"]  # the next machine may have no GPU
    arrays: dict[str, Array] = {}
    manifest = {
        "format": "viewfuse model",
        "format_version": FORMAT_VERSION,
        "written_by": version("viewfuse"),
        "method": model.method_name,
        "parameters": {name: _encode(value, arrays) for name, value in parameters.items()},
        "fitted": {name: _encode(getattr(model, name), arrays) for name in _ATTRIBUTES},
    }
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    with staged(Path(path), overwrite) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def load(path: str | PathLike[str]) -> MultiViewClustering:
    """Read a model that `save` wrote. No code in the file is ever run."""
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}. Check the path.")
    try:
        with zipfile.ZipFile(path) as members:
            if sum(member.file_size for member in members.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_BYTES >> 30} GiB, the model limit.")
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            manifest = json.loads(archive["manifest"].tobytes())
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {manifest['format_version']}, and this viewfuse "
                    f"reads up to {FORMAT_VERSION}. Upgrade viewfuse."
                )
            method = METHODS[manifest["method"]]
            decode = partial(_decode, archive, {kind.__name__: kind for kind in method.records()})
            model = method(**{key: decode(node) for key, node in manifest["parameters"].items()})
            for name in _ATTRIBUTES:
                setattr(model, name, decode(manifest["fitted"][name]))
            return model
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not a viewfuse model. Copy it again, or save it anew."
        ) from error


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    """JSON for a value; its arrays move to `arrays`."""
    if is_dataclass(value):
        content = {
            field.name: _encode(getattr(value, field.name), arrays) for field in fields(value)
        }
        return {"record": type(value).__name__, "fields": content}
    if sparse.issparse(value):
        return {"csr": _encode((value.data, value.indices, value.indptr, value.shape), arrays)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, Mapping):
        return {"mapping": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple | np.ndarray):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return {"float": str(value)}
    return value.item() if isinstance(value, np.generic) else value


def _decode(arrays: Mapping[str, Array], records: Mapping[str, type], node: Any) -> Any:
    decode = partial(_decode, arrays, records)
    match node:
        case {"record": name, "fields": content}:
            return records[name](**{key: decode(item) for key, item in content.items()})
        case {"csr": parts}:
            *content, shape = decode(parts)
            matrix = sparse.csr_array(tuple(content), shape=shape)
            matrix.check_format(full_check=True)
            return matrix
        case {"array": name}:
            return arrays[name]
        case {"mapping": content}:
            return {key: decode(item) for key, item in content.items()}
        case {"float": text}:
            return float(text)
        case list():
            return tuple(decode(item) for item in node)
    return node
