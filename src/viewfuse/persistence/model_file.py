"""`save` and `load`. A model file holds the steps of the pipeline, and where they came from."""

import zipfile
import zlib
from dataclasses import fields, replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from viewfuse._runtime.types import Array
from viewfuse.cluster.n_clusters import KChoice
from viewfuse.context.correction import Correction
from viewfuse.data.schema import Schema
from viewfuse.errors import InputError
from viewfuse.methods import METHODS
from viewfuse.methods.base import MultiViewClustering
from viewfuse.model.model import OUTPUTS, Edit, Model
from viewfuse.persistence import format_1, format_2
from viewfuse.persistence.archive import decode, encode_fields, read_archive, write_archive
from viewfuse.persistence.atomic import staged
from viewfuse.persistence.integrity import check_without_checksums, checksums
from viewfuse.pipeline import STEPS, Pipeline, Stage, stage, view_inputs

FORMAT_VERSION = 3
_DAMAGE = (
    *(ValueError, LookupError, TypeError, AttributeError, EOFError, OSError),
    *(ArithmeticError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error),
)


def save(model: MultiViewClustering, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write what `predict` and `transform` need. Per-sample results and IDs are not saved.

    Parameters
    ----------
    model : a fitted estimator
    path : str or path
        The file appears whole or not at all. Its usual suffix is .npz.
    overwrite : bool, default False
        Whether an existing file may be replaced.

    Examples
    --------
    >>> import tempfile
    >>> from viewfuse import ViewFuse, datasets
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(ViewFuse(3).fit(datasets.make_views(90, 3)), f"{folder}/model.npz")
    """
    check_is_fitted(model)
    if model.method_name not in METHODS:
        raise InputError(
            f"A model of the method {model.method_name!r} could not be loaded again. "
            "List the method in viewfuse.methods.METHODS first."
        )
    arrays: dict[str, Array] = {}
    parameters = model.get_params() | {"random_state": model.seed_}
    del parameters["device"]  # the next machine may have no GPU
    findings: dict[str, Any] = {
        "seed": model.seed_,
        "view_weights": model.view_weights_,
        "fitted_weights": model._fitted_weights,
        "graph_weights": model.graph_weights_,
        "view_kinds": model.view_kinds_,
        "notes": model.notes_,
        "has_structure": model.has_structure_,
        "preparation": list(model.preparation_.values()),
    }
    matcher = model.model_.matcher
    clusters = {name: getattr(model.model_, name) for name in ("levels", "given_names", "edits")}
    records = {"k_choice": model.k_choice_, "correction": model.correction_}
    findings |= {name: record and _fields(record) for name, record in records.items()}
    manifest = {
        "format": "viewfuse model",
        "format_version": FORMAT_VERSION,
        "views": encode_fields(_fields(model.schema_), arrays),
        "matcher": matcher and encode_fields({"op": matcher.op, **_fields(matcher)}, arrays),
        "clusters": encode_fields(clusters, arrays),
        "steps": [encode_fields(_describe(each), arrays) for each in model.pipeline_],
        "provenance": {
            "written_by": version("viewfuse"),
            "method": model.method_name,
            "parameters": encode_fields(parameters, arrays),
            **encode_fields(findings, arrays),
        },
    }
    manifest["checksums"] = checksums(arrays)
    with staged(Path(path), overwrite) as draft:
        write_archive(manifest, arrays, draft)


def load(path: str | PathLike[str]) -> MultiViewClustering:
    """Read a model that this or an earlier release saved. No code in the file is ever run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        It can `predict`, `transform` and `assign`, but has no results of the training samples.

    Examples
    --------
    >>> import tempfile
    >>> from viewfuse import ViewFuse, datasets
    >>> views = datasets.make_views(90, 3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(ViewFuse(3).fit(views), f"{folder}/model.npz")
    ...     load(f"{folder}/model.npz").predict(views[:5]).shape
    (5,)
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Check the path.")
    try:
        manifest, arrays = read_archive(path)
        if manifest["format_version"] > FORMAT_VERSION:
            raise _needs_upgrade(path, f"format version {manifest['format_version']}")
        recorded = manifest.get("checksums")
        if recorded is not None and recorded != checksums(arrays):
            raise ValueError("The arrays are not those that were saved.")
        content = decode(manifest, arrays)
        written_as = content["format_version"]
        if written_as == 1:
            content = format_1.translate(content)
        if written_as <= 2:
            content = format_2.translate(content)
        model = _model(content, path)
        if recorded is None:
            check_without_checksums(content, model.pipeline_)
        return model
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not a viewfuse model. Copy it again, or save it anew."
        ) from error


def _describe(each: Stage) -> dict[str, Any]:
    return {"op": each.step.op, "in": each.inputs, "out": each.outputs, **_fields(each.step)}


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _model(content: dict[str, Any], path: Path) -> MultiViewClustering:
    provenance = content["provenance"]
    matcher = content["matcher"]
    for step in filter(None, [*content["steps"], matcher]):
        if step["op"] not in STEPS:
            raise _needs_upgrade(path, f"the step {step['op']!r}")
    if provenance["method"] not in METHODS:
        raise _needs_upgrade(path, f"the method {provenance['method']!r}")
    model = METHODS[provenance["method"]]()
    for name, value in provenance["parameters"].items():
        if name in model.get_params():  # the steps decide, so a newer parameter can be passed over
            setattr(model, name, value)
    schema = Schema(**content["views"])
    pipeline = Pipeline(map(_stage, content["steps"]))
    _check_wiring(pipeline, len(schema.names))
    model.k_choice_ = provenance["k_choice"] and KChoice(**provenance["k_choice"])
    levels = () if model.k_choice_ is None else model.k_choice_.levels
    model.model_ = Model.of(schema, pipeline, matcher and _step(matcher), levels)
    if clusters := content.get("clusters"):
        edits = tuple(Edit(*edit) for edit in clusters["edits"])
        model.model_ = replace(model.model_, **clusters | {"edits": edits})
    model.correction_ = provenance["correction"] and Correction(**provenance["correction"])
    model.has_structure_ = provenance["has_structure"]
    model.seed_ = provenance["seed"]
    model.view_weights_ = provenance["view_weights"]
    model._fitted_weights = provenance.get("fitted_weights", model.view_weights_)
    model.graph_weights_ = provenance["graph_weights"]
    model.view_kinds_ = provenance["view_kinds"]
    model.preparation_ = dict(zip(model.schema_.names, provenance["preparation"], strict=True))
    model.notes_ = provenance["notes"]
    return model


def _stage(description: dict[str, Any]) -> Stage:
    numbers = dict(description)
    inputs, outputs = numbers.pop("in"), numbers.pop("out")
    return stage(_step(numbers), inputs, *outputs)


def _step(description: dict[str, Any]) -> Any:
    numbers = dict(description)
    return STEPS[numbers.pop("op")](**numbers)


def _check_wiring(pipeline: Pipeline, n_views: int) -> None:
    written = {"given", "batch", "covariates", "coordinates", "graphs", *view_inputs(n_views)}
    for each in pipeline:
        if not written.issuperset(each.inputs):
            raise ValueError(f"Nothing writes the inputs {each.inputs}.")
        written.update(each.outputs)
    if not written.issuperset(OUTPUTS):
        raise ValueError("The steps do not write every output.")


def _needs_upgrade(path: Path, feature: str) -> InputError:
    return InputError(f"{path} has {feature}, which this viewfuse does not know. Upgrade viewfuse.")
