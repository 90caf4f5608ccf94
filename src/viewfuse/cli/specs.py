"""Options that describe an object in a word: a configured method or a data set."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from viewfuse.cli.options import Names, names_in, pairs

if TYPE_CHECKING:
    from viewfuse.methods.base import MultiViewClustering


def estimator_of(method: str, parameters: dict[str, Any]) -> "MultiViewClustering":
    from viewfuse.fitting.parameters import one_of
    from viewfuse.methods import METHODS

    one_of(*METHODS).check("--method", method)
    defaults = METHODS[method]().get_params()
    for name, value in parameters.items():
        one_of(*defaults).check(f"The name in --param for {method}", name)
        if isinstance(defaults[name], tuple) and not isinstance(value, tuple):
            parameters[name] = (value,)  # a list of one has no comma
    return METHODS[method](**parameters)


def entrants(values: Names) -> dict[str, Any]:
    """From names, and from NAME:PARAM=VALUE:PARAM=VALUE. In that form a comma may be in a value."""
    found: dict[str, Any] = {}
    items = [item for value in values or () for item in re.split(r",(?=[a-z -]+(?:$|[:,]))", value)]
    for item in items:
        method, *settings = item.split(":")
        found[item] = estimator_of(method, pairs("A setting", settings)) if settings else item
    return found


def data_sets(values: list[str]) -> dict[str, list[Path]]:
    """Each is named after its file, or after the folder of its files; in doubt, as it was given."""
    sets = [
        [Path(value)] if Path(value).exists() else list(map(Path, names_in([value])))
        for value in values
    ]
    names = [
        files[0].stem if len(files) == 1 else files[0].absolute().parent.name for files in sets
    ]
    return dict(zip(names if len(set(names)) == len(names) else values, sets, strict=True))
