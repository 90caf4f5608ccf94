"""AnnData and MuData files. Only the chosen elements are loaded."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from viewfuse._runtime.types import Array
from viewfuse.data.annotated import by_listed_type
from viewfuse.data.frames import frame_part, texts
from viewfuse.data.join import Part
from viewfuse.errors import InputError, import_extra, quoted
from viewfuse.io import limits
from viewfuse.io.request import Labels, Request, option, stem
from viewfuse.io.tables.sheet import as_labels, wanted_columns


class _File:
    """An open file, whose elements are counted against the limits as they are loaded."""

    def __init__(self, root: h5py.File, path: Path) -> None:
        self.root, self.path, self.budget = root, path, limits.Budget(path)
        self.read_elem = import_extra("anndata.io", "singlecell").read_elem
        self.is_mudata = "mod" in root
        self.modalities = {stem(path): root}
        if self.is_mudata:
            names = [*root["mod"].attrs.get("mod-order", []), *root["mod"]]
            self.modalities = {n: root["mod"][n] for n in texts(names) if n in root["mod"]}
        # Each `obs` and `obsm`, by the prefix that names its entries.
        self.scopes = {"": root}
        if self.is_mudata:
            self.scopes |= {f"{name}:": group for name, group in self.modalities.items()}

    def load(self, node: Any) -> Any:
        self.budget.add_hdf5(node)
        value = self.read_elem(node)
        if sparse.issparse(value):
            self.budget.checked_sparse(value).sum_duplicates()  # in place, to spare a copy
        return value

    def index(self, frame: Any) -> Array:
        return texts(self.load(frame[frame.attrs["_index"]]))


@contextmanager
def _opened(path: Path) -> Iterator[_File]:
    with limits.reading(path, "an AnnData or MuData file"), h5py.File(path) as root:
        file = _File(root, path)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Element .* was written without encoding metadata")
            yield file


def read_h5ad(path: Path, request: Request) -> list[Part]:
    with _opened(path) as file:
        parts = []
        for name, group in file.modalities.items():
            is_mixed = not file.is_mudata and "feature_types" in group["var"]
            if request.wants_view(name) or is_mixed:
                parts += _modality_parts(file, name, group, request)
        parts += _obsm_parts(file, request)
        _find_truth(file, request)
        if file.is_mudata:
            held = dict.fromkeys(chain(*(np.asarray(part.ids) for part in parts)))
            listed_ids = (sample for sample in file.index(file.root["obs"]) if sample in held)
            request.order = texts(list(dict.fromkeys(chain(listed_ids, held))))
        return parts


def read_obs(path: Path) -> pd.DataFrame:
    """The file's table of sample annotations."""
    with _opened(path) as file:
        return file.load(file.root["obs"])


def _modality_parts(file: _File, name: str, group: Any, request: Request) -> list[Part]:
    source = f"{file.path} (modality {name!r})" if file.is_mudata else str(file.path)
    layers = {layer: f"layers/{layer}" for layer in group.get("layers", ())}
    if "raw/X" in group:
        layers.setdefault("raw", "raw/X")
    own = request.offer("layer", [f"{name}:{layer}" for layer in layers])
    chosen = [choice.removeprefix(f"{name}:") for choice in own] + request.offer("layer", layers)
    element = layers[chosen[0]] if chosen else "X"
    if chosen or layers:
        request.notes.append(
            f"From {source}, {element} was read. Its layers, for {option('layer')}, are: "
            f"{quoted(layers)}."
        )
    if element not in group:
        if request.obsm:
            return []
        raise InputError(f"{source} has no X. Use {option('layer')} or {option('obsm')}.")
    var = file.load(group["raw/var" if element == "raw/X" else "var"])
    ids, table = file.index(group["obs"]), file.load(group[element])
    if table.shape != (len(ids), len(var)):
        raise InputError(f"In {source}, {element} does not match obs and var. Save it again.")
    keep = wanted_columns(texts(var.index), source, request)
    part = Part(name, source, table, ids, texts(var.index)).columns(keep, name)
    return [part] if file.is_mudata else by_listed_type(part, var[keep])


def _obsm_parts(file: _File, request: Request) -> list[Part]:
    entries = {
        prefix + key: (group, key)
        for prefix, group in file.scopes.items()
        for key in group.get("obsm", ())
        if not (file.is_mudata and not prefix and key in file.modalities)  # MuData's own masks
    }
    parts = []
    for name in request.offer("obsm", entries):
        group, key = entries.pop(name)
        value, source = file.load(group["obsm"][key]), f"{file.path} (obsm {name!r})"
        part = Part(name, source, value)
        if isinstance(value, pd.DataFrame):
            value = value.iloc[:, wanted_columns(texts(value.columns), source, request)]
            part = frame_part(value, name, request.notes)
        parts.append(replace(part, source=source, ids=file.index(group["obs"])))
    if entries:
        request.notes.append(
            f"Unused in the obsm of {file.path}: {quoted(entries)}. "
            f"To add one as a view, use {option('obsm')}."
        )
    return parts


def _find_truth(file: _File, request: Request) -> None:
    for prefix, group in file.scopes.items():
        columns = texts(group["obs"].attrs.get("column-order", []))
        spellings = {lead + c: c for lead in (prefix, "", "obs.") for c in columns}
        for name in request.offer("truth", spellings):
            obs = file.load(group["obs"])
            labels = as_labels(obs[spellings[name]])
            request.labels.append(Labels(labels, texts(obs.index), f"{file.path} (obs {name!r})"))
            if not prefix:  # the shared table covers every sample
                return
        if len(columns) and not prefix and not request.truth:
            request.notes.append(
                f"The obs columns of {file.path} are not features: {quoted(columns)}. "
                f"To score against one, use {option('truth')}."
            )
