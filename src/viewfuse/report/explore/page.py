"""The page: its content, its scripts and Plotly in one file."""

import json
from base64 import b64encode
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from viewfuse._runtime.types import Array
from viewfuse.progress import log
from viewfuse.report import wording
from viewfuse.report.findings import Findings
from viewfuse.report.templates import render_template

MAX_BYTES = 14_500_000  # features fill what the rest leaves of this


def render_explorer(
    findings: Findings, summary: wording.Summary, questions: Array, maps: Mapping[str, Array]
) -> str:
    """`questions` are rows to ask about, and `maps` the user's own positions of all samples."""
    # These take long to load, and a run without the page never needs them.
    from plotly.offline import get_plotlyjs

    from viewfuse.report.explore.content import content
    from viewfuse.report.explore.features import feature_content

    log.info("Making the page to explore")
    library = get_plotlyjs()
    shown, described = content(findings, questions, maps)
    data = _json(described)
    room = MAX_BYTES - len(library.encode()) - len(data.encode())
    return render_template(
        files(__package__),
        title=summary["title"] or wording.listed(list(findings.views.names)),
        headline=wording.headline(summary),
        cautions=wording.cautions(summary),
        n_samples=len(findings.views),
        n_shown=len(shown),
        is_sampled=len(shown) < findings.views.present.any(axis=1).sum(),
        has_record=summary.get("source") is not None,
        library=library,
        modules=_json({"imports": _modules()}),
        data=data,
        features=_json(feature_content(findings, shown, room)),
    )


def _modules() -> dict[str, str]:
    """Our scripts by name, for an import map. A page on disk may not import other files."""
    scripts = sorted((files(__package__) / "scripts").iterdir(), key=lambda script: script.name)
    return {
        script.name: "data:text/javascript;base64," + b64encode(script.read_bytes()).decode()
        for script in scripts
        if script.name.endswith(".js")
    }


def _json(value: Any) -> str:
    """Without "<", nothing in it can end its script element."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.replace("<", r"\u003c").encode(errors="backslashreplace").decode()
