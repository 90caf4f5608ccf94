"""A NumPy archive of plain arrays and one JSON manifest that refers to them, with no pickle."""

import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._runtime.types import Array
from viewfuse.errors import InputError

MAX_BYTES = 16 * 2**30


def write_archive(manifest: Mapping[str, Any], arrays: Mapping[str, Array], path: Path) -> None:
    text = np.frombuffer(json.dumps(manifest, allow_nan=False).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, manifest=text, **arrays)  # type: ignore[arg-type]


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """The manifest and the arrays."""
    with zipfile.ZipFile(path) as members:
        if sum(member.file_size for member in members.infolist()) > MAX_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_BYTES >> 30} GiB, the model limit.")
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("manifest").tobytes()), arrays


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """JSON for a value. Its arrays move to `arrays`."""
    if sparse.issparse(value):
        return {"csr": encode((value.data, value.indices, value.indptr, value.shape), arrays)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, Mapping):
        return {"mapping": encode_fields(value, arrays)}
    if isinstance(value, list | tuple | np.ndarray):
        return [encode(item, arrays) for item in value]
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return {"float": str(value)}
    return value.item() if isinstance(value, np.generic) else value


def encode_fields(fields: Mapping[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    return {name: encode(value, arrays) for name, value in fields.items()}


def decode(node: Any, arrays: Mapping[str, Array]) -> Any:
    """Undo `encode`. Lists come back as tuples."""
    match node:
        case {"csr": parts}:
            *content, shape = decode(parts, arrays)
            matrix = sparse.csr_array(tuple(content), shape=shape)
            matrix.check_format(full_check=True)  # compiled loops trust the indices
            return matrix
        case {"array": name}:
            return arrays[name]
        case {"mapping": fields}:
            return {name: decode(item, arrays) for name, item in fields.items()}
        case {"float": text}:
            return float(text)
        case dict():
            return {name: decode(item, arrays) for name, item in node.items()}
        case list():
            return tuple(decode(item, arrays) for item in node)
    return node
