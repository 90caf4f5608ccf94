"""Translate the content of a file of format 2. Its steps stay as they are."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from viewfuse.persistence import retired, retired_matching
from viewfuse.preprocess.kinds import KINDS

Record = dict[str, Any]

_COUNTS = ("abundances", "compositions")


def translate(content: Record) -> Record:
    provenance = dict(content["provenance"])
    provenance["parameters"] = dict(provenance["parameters"])
    if "preparation" in provenance["parameters"]:
        provenance["parameters"]["preparation"] = _kinds(provenance["parameters"]["preparation"])
    choice = provenance["k_choice"]
    provenance["k_choice"] = choice and _k_choice(dict(choice))
    provenance["has_structure"] = choice and choice["has_structure"]
    provenance["correction"] = None
    return content | {"provenance": provenance, "matcher": _matcher(content)}


def _kinds(setting: Any) -> Any:
    """The parameter in today's words, so that the model can be fitted again."""
    if isinstance(setting, Mapping):
        return {view: _kinds(kind) for view, kind in setting.items()}
    if isinstance(setting, tuple):
        return tuple(map(_kinds, setting))
    if setting in ("auto", *KINDS):
        return setting
    return "counts" if setting in _COUNTS else "continuous"


def _k_choice(old: Record) -> Record:
    low, high = old.pop("null_band").T
    factors = {"silhouette": old.pop("silhouettes"), "null, low": low, "null, high": high}
    return old | {"factors": {name: v for name, v in factors.items() if not np.isnan(v).all()}}


def _matcher(content: Record) -> Record | None:
    for step in content["steps"]:
        if step["op"] == retired.CorrectBatches.op:
            return _reference(step)
    if not content["scales"]:
        return None
    return {"op": retired_matching.FeatureMoments.op, "scales": content["scales"]}


def _reference(correction: Record) -> Record:
    """From the clusters that a batch correction has summed up."""
    units = correction["units"]
    is_used = correction["reference"][0].max(axis=1) > 0.5
    counts, sums, squares = (part[is_used] for part in correction["reference"])
    means = np.asarray(sums / counts.clip(0.5) / units, np.float32)
    n = counts.sum(axis=0).clip(0.5)
    centre = sums.sum(axis=0) / n / units
    variance = (squares.sum(axis=0) / n / units**2 - centre**2).sum()
    between = (counts * (means - centre) ** 2 / n).sum()
    return {
        "op": "reference/1",
        "batches": correction["batches"],
        "spaces": ("corrected",),
        "views": (-1,),
        "means": (means,),
        "centres": (centre,),
        "variances": (float(variance),),
        "judged": "corrected",
        "prototypes": means,
        "radius": float(max(variance - between, 1e-6)),
    }
