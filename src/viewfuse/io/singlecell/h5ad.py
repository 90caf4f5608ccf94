"""AnnData and MuData, in files or in memory. Only the chosen elements are loaded."""

import re
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from viewfuse._runtime.chunks import is_dask
from viewfuse.data.annotated import by_listed_type, is_mudata, matrix
from viewfuse.data.columns.parsing import texts
from viewfuse.data.frames import frame_parts
from viewfuse.data.join import Part
from viewfuse.errors import InputError, import_extra, quoted
from viewfuse.io import limits
from viewfuse.io.arrays.zarr_store import open_store
from viewfuse.io.request import Labels, Request, option, stem
from viewfuse.io.singlecell.droplets import cells_only
from viewfuse.io.tables.sheet import as_labels

_MATRIX_NAME = re.compile(r"(/mod/[^/]+)?/(X|raw/X|layers/[^/]+)")


class _Store:
    """Elements under their names in the file format. `load` gives the value of one."""

    def __init__(self, root: Any, order: Any, source: str, load: Callable[[Any], Any]) -> None:
        self.source, self.load, self.is_mudata = source, load, "mod" in root
        self.groups = {"": root}  # by the prefix that names their entries
        if self.is_mudata:
            names = texts([*order, *root["mod"]])
            self.groups |= {f"{name}:": root["mod"][name] for name in names if name in root["mod"]}
        self.obs = {prefix: load(group["obs"]) for prefix, group in self.groups.items()}


def _stored(root: Any, path: Path, lazy: bool = False) -> _Store:
    """The elements of an open HDF5 file or Zarr group."""
    read_elem, budget = import_extra("anndata.io", "singlecell").read_elem, limits.Budget(path)

    def load(node: Any) -> Any:
        if lazy and _MATRIX_NAME.fullmatch(node.name) and node.attrs["encoding-type"] != "null":
            return _lazy_matrix(node)
        budget.add_hdf5(node)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Element .* was written without encoding metadata")
            return checked(read_elem(node))

    def checked(value: Any) -> Any:
        if sparse.issparse(value):
            budget.checked_sparse(value).sum_duplicates()  # in place, to spare a copy
        return value

    if _is_old(root):  # only the reader of whole files knows that format
        budget.add_hdf5(root)
        return _Store(_elements(_read_old(path)), [], str(path), checked)
    order = root["mod"].attrs.get("mod-order", []) if "mod" in root else []
    return _Store(root, order, str(path), load)


def _lazy_matrix(node: Any) -> Any:
    import_extra("dask.array", "dask")
    table = import_extra("anndata.experimental", "singlecell").read_elem_lazy(node)
    return table.rechunk({1: -1})


def _is_old(root: Any) -> bool:
    """Before anndata 0.7, a table was one array of records."""
    return hasattr(root["obs"], "dtype")


def _read_old(path: Path) -> Any:
    anndata = import_extra("anndata", "singlecell")
    with warnings.catch_warnings(action="ignore"):  # they all say that the file is old
        return anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)


@contextmanager
def _opened(path: Path) -> Iterator[_Store]:
    with limits.reading(path, "an AnnData or MuData file"), h5py.File(path) as root:
        yield _stored(root, path)


def read_zarr_group(root: Any, path: Path, request: Request) -> list[Part]:
    return _parts(_stored(root, path, request.lazy), stem(path), request)


def read_h5ad(path: Path, request: Request) -> list[Part]:
    with _opened(path) as store:
        return _parts(store, stem(path), request)


def copy_in_current_format(source: Path, target: Path) -> None:
    """A copy that elements can be added to, which a file from before anndata 0.7 is not."""
    with h5py.File(source) as root:
        is_old = _is_old(root)
    if is_old:
        _read_old(source).write_h5ad(target)
    else:
        shutil.copyfile(source, target)


def read_obs(path: Path) -> dict[str, pd.DataFrame]:
    """The file's sample annotations under "", and those of each modality under "NAME:"."""
    if path.is_dir():
        with limits.reading(path, "an AnnData or MuData store"):
            return _stored(open_store(path), path).obs
    with _opened(path) as store:
        return store.obs


def read_object(data: Any, request: Request) -> list[Part]:
    store = _Store(_elements(data), [], f"the {type(data).__name__}", lambda value: value)
    return _parts(store, "X", request)


def _elements(data: Any) -> dict[str, Any]:
    """An object's elements, named as they are in its file."""
    elements = {"obs": data.obs, "var": data.var, "obsm": data.obsm, "obsp": data.obsp}
    if is_mudata(data):
        return elements | {"mod": {name: _elements(each) for name, each in data.mod.items()}}
    elements |= {"X": matrix(data), "layers": [name for name in data.layers if name]}
    elements |= {f"layers/{name}": data.layers[name] for name in elements["layers"]}
    if data.raw is not None:
        elements |= {"raw/X": data.raw.X, "raw/var": data.raw.var}
    return elements


def _parts(store: _Store, name: str, request: Request) -> list[Part]:
    parts = []
    if store.is_mudata:
        for prefix in filter(None, store.groups):
            if request.wants_view(prefix[:-1]):
                parts += _modality_parts(store, prefix, prefix[:-1], request)
    elif request.wants_view(name) or "feature_types" in store.groups[""]["var"]:
        parts += _modality_parts(store, "", name, request)
    # What scanpy makes of 10x output has gene IDs, and no annotation until cells are filtered.
    may_be_raw = "gene_ids" in store.groups[""]["var"] and store.obs[""].columns.empty
    may_be_raw &= not any(is_dask(part.table) for part in parts)  # it would take a pass to tell
    if parts and (may_be_raw or request.min_counts is not None):
        parts = cells_only(parts, store.source, request)
    parts += _obsm_parts(store, request)
    if not parts and not request.views:
        raise InputError(f"{store.source} has no X. Use {option('layer')} or {option('obsm')}.")
    _find_columns(store, request)
    _find_neighbourhoods(store, request)
    request.order = texts(store.obs[""].index)
    return parts


def _modality_parts(store: _Store, prefix: str, name: str, request: Request) -> list[Part]:
    group = store.groups[prefix]
    source = f"{store.source} (modality {name!r})" if store.is_mudata else store.source
    layers = {layer: f"layers/{layer}" for layer in group.get("layers", ())}
    if "raw/X" in group:
        layers.setdefault("raw", "raw/X")
    own = request.offer("layer", [f"{name}:{layer}" for layer in layers])
    chosen = [choice.removeprefix(f"{name}:") for choice in own] + request.offer("layer", layers)
    element = layers[chosen[0]] if chosen else "X"
    table = store.load(group[element]) if element in group else None
    others = f"Its layers, for {option('layer')}, are: {quoted(layers)}."
    if table is None:
        request.notes.append(f"Unused, as it has no X: {source}. {others}")
        return []
    if layers:
        request.notes.append(f"From {source}, {element} was read. {others}")
    var = store.load(group["raw/var" if element == "raw/X" else "var"])
    ids = texts(store.obs[prefix].index)
    if table.shape != (len(ids), len(var)):
        raise InputError(f"In {source}, {element} does not match obs and var. Save it again.")
    keep = request.wanted_columns(texts(var.index), source)
    part = Part(name, source, table, ids, texts(var.index)).columns(keep, name)
    return [part] if store.is_mudata else by_listed_type(part, var[keep])


def _obsm_parts(store: _Store, request: Request) -> list[Part]:
    entries = {
        prefix + key: (prefix, key)
        for prefix, group in store.groups.items()
        for key in group.get("obsm", ())
        if prefix or f"{key}:" not in store.groups  # MuData's own masks bear the modalities' names
    }
    parts = []
    for name in request.offer("obsm", entries):
        prefix, key = entries.pop(name)
        value = store.load(store.groups[prefix]["obsm"][key])
        source = f"{store.source} (obsm {name!r})"
        found = [Part(name, source, value)]
        if isinstance(value, pd.DataFrame):
            value = value.iloc[:, request.wanted_columns(texts(value.columns), source)]
            found = frame_parts(value, name, request.notes, request.choices)
        ids = texts(store.obs[prefix].index)
        parts += [replace(part, source=source, ids=ids) for part in found]
    if entries:
        request.notes.append(
            f"Unused in the obsm of {store.source}: {quoted(entries)}. "
            f"To add one as a view, use {option('obsm')}."
        )
    return parts


def _find_columns(store: _Store, request: Request) -> None:
    shared = []  # the shared table covers every sample, so the modalities' copies are not needed
    for prefix, obs in store.obs.items():
        spellings = {f"{lead}{column}": column for lead in (prefix, "", "obs.") for column in obs}
        for role, name in request.offer_columns(spellings):
            cells = obs[spellings[name]]
            values = cells.to_numpy() if role == "coordinates" else as_labels(cells)
            if (role, name) not in shared:
                source = f"{store.source} (obs {name!r})"
                request.take(role, name, Labels(values, texts(obs.index), source))
            if not prefix:
                shared.append((role, name))
        if spellings and not prefix and not request.reserved:
            request.notes.append(
                f"The obs columns of {store.source} are not features: {quoted(obs)}. "
                f"To score against one, use {option('truth')}; to correct for one, "
                f"{option('batch')}."
            )


def _find_neighbourhoods(store: _Store, request: Request) -> None:
    for role, slot in (("coordinates", "obsm"), ("graphs", "obsp")):
        entries: dict[str, tuple[str, str]] = {}
        for prefix, group in store.groups.items():
            for key in group.get(slot, ()):
                entries |= {
                    name: (prefix, key) for name in (prefix + key, key) if name not in entries
                }
        for name in request.offer(role, entries):
            prefix, key = entries[name]
            value = store.load(store.groups[prefix][slot][key])
            values = value if sparse.issparse(value) else np.asarray(value)
            source = f"{store.source} ({slot} {name!r})"
            request.take(role, name, Labels(values, texts(store.obs[prefix].index), source))
        unused = [name for name in entries if slot == "obsp" or name == "spatial"]
        if unused and not (request.coordinates or request.graphs):
            request.notes.append(
                f"The {slot} of {store.source} holds {quoted(unused)}. To cluster by "
                f"neighbourhood too, use {option(role)}."
            )
