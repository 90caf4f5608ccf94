"""The 2-D maps that an AnnData or MuData keeps in `obsm`, such as a UMAP."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from viewfuse.data.columns.parsing import texts
from viewfuse.io.arrays.zarr_store import open_store
from viewfuse.io.singlecell.h5ad import _elements, _opened, _Store, _stored

# Two columns may as well be scores or proportions, so the name must say that they are a map.
_MAP_NAME = re.compile("umap|t_?sne|spatial|draw_graph|phate|pacmap|trimap|mde", re.IGNORECASE)


def stored_maps(source: Any) -> dict[str, pd.DataFrame]:
    """Two columns for each map, indexed by sample ID. Other kinds of input have none."""
    if hasattr(source, "obsm"):
        return _maps(_Store(_elements(source), [], "", lambda value: value))
    if not isinstance(source, Path):
        return {}
    if source.suffix.lower() in (".h5ad", ".h5mu"):
        with _opened(source) as store:
            return _maps(store)
    if source.suffix.lower() == ".zarr" and (source / "obsm").is_dir():
        return _maps(_stored(open_store(source), source))
    return {}


def _maps(store: _Store) -> dict[str, pd.DataFrame]:
    found = {}
    for prefix, group in store.groups.items():
        for key in filter(_MAP_NAME.search, group.get("obsm", ())):
            node, index = group["obsm"][key], store.obs[prefix].index
            if getattr(node, "shape", None) in ((len(index), 2), (len(index), 3)):
                points = pd.DataFrame(store.load(node)).select_dtypes("number").iloc[:, :2]
                if points.shape[1] == 2:
                    found[prefix + key] = points.set_axis(texts(index))
    return found
