"""The commands."""

from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import viewfuse as vf
from viewfuse.cli.clinical import Clinical
from viewfuse.cli.help import GroupedHelp
from viewfuse.cli.options import (
    Annotate,
    Files,
    Fitting,
    Machine,
    Names,
    Output,
    Overwrite,
    Reading,
    file_and_column,
    names_in,
    pairs,
    text,
    with_groups,
)
from viewfuse.cli.record import Inputs, checksum
from viewfuse.cli.session import session
from viewfuse.cli.specs import data_sets, entrants, estimator_of
from viewfuse.cli.writing import Writing, annotated_source
from viewfuse.errors import InputError

METHOD_NAMES = "viewfuse, mvdale-nmf, lre-lamvsc, mvcge, snf, coreg-spectral or multi-nmf"
DEMO_TITLE = "Demo: handwritten digits, seen by four observers who each have half of the image"

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help takes as long to import as all the rest
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"viewfuse {vf.__version__}")
        raise typer.Exit


@app.callback()
def viewfuse(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Group samples that several feature tables describe. Start with: viewfuse demo"""


@app.command()
def demo(output: Output = Path("viewfuse-demo"), overwrite: Overwrite = False) -> None:
    """Cluster handwritten digits from four partial views, together and each alone."""
    with session(Machine()):
        from viewfuse.report.ownership import RESULT_FILES, check_output, earlier_summary

        overwrite = overwrite or earlier_summary(output).get("title") == DEMO_TITLE
        check_output(output, RESULT_FILES, overwrite)
        views = vf.datasets.load_digit_views()
        comparison = vf.compare(views, 10, methods=["viewfuse", "each view"])
        model = vf.ViewFuse(10).fit(views)
        summary = vf.write_results(
            model, views, output, overwrite=overwrite, title=DEMO_TITLE, comparison=comparison
        )
    from viewfuse.cli import display

    together, *alone = summary["comparison"]
    display.line(DEMO_TITLE, "bold")
    display.line(f"{len(views):,} images, 10 clusters. The true digits are used only for scoring.")
    rows = [row | {"views": row["method"]} for row in alone] + [together | {"views": "together"}]
    display.table(rows, "views", "accuracy", "nmi", "ari")
    display.show_written(output, RESULT_FILES)
    display.line(f"Open {output / 'report.html'} in a browser, or explore.html to look closer.")


@app.command(cls=GroupedHelp)
@with_groups
def cluster(
    files: Files,
    output: Output,
    *,
    fitting: Fitting,
    method: Annotated[str, Option(metavar="NAME", help=f"{METHOD_NAMES}.")] = "viewfuse",
    param: Annotated[
        Names, text("NAME=VALUE", "A parameter of the method: layers=64,32.", "--param", "-p")
    ] = None,
    search: Annotated[
        str | None, text("score|truth", "Tune a published method without labels, or on --truth.")
    ] = None,
    weight: Annotated[
        Names, text("VIEW=NUMBER", "Fix relative weights; other views get 1.")
    ] = None,
    clinical: Clinical,
    writing: Writing,
    reading: Reading,
    machine: Machine,
) -> None:
    """Cluster the samples, and write labels, markers, a model and two pages."""
    with session(machine) as current:
        outcomes, _ = clinical.survival_source()
        protected = Inputs(files, reading, clinical).paths()
        if outcomes and outcomes.suffix.lower() not in (".h5ad", ".h5mu", ".zarr"):
            files = current.without(files, outcomes)
        writing.check(output, files, protected)
        own = pairs("--param", param)
        if weight:
            if method != "viewfuse":
                raise InputError("--weight is for the method viewfuse. The others learn theirs.")
            own["view_weights"] = pairs("--weight", names_in(weight))
        estimator = estimator_of(method, own)
        views = current.read(files, reading)
        writing.check_features(views)
        annotations = clinical.read(views, reading)
        estimator.set_params(**fitting.settings(views) | {"device": machine.device} | own)
        model = estimator.fit(views) if search is None else _search(estimator, views, search, own)
        summary = writing.write(model, views, output, Inputs(files, reading, clinical), annotations)
    writing.show(summary, output, files)


@app.command(cls=GroupedHelp)
@with_groups
def teach(
    result: Annotated[Path, Argument(metavar="RESULT", help="A folder from cluster or teach.")],
    answers: Annotated[
        str,
        Argument(
            metavar="ANSWERS",
            help="A sheet such as questions.csv, a column of the input or its obs, or FILE:COLUMN.",
        ),
    ],
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="By default the result's input.")
    ] = None,
    *,
    output: Output,
    clinical: Clinical,
    writing: Writing,
    reading: Reading,
    machine: Machine,
) -> None:
    """Learn from names for samples or clusters, and write a new result with the next questions."""
    with session(machine) as current:
        from viewfuse.cli.answers import as_fitted, read_answers, taught
        from viewfuse.report.ownership import earlier_summary

        saved = result / "model.npz" if result.is_dir() else result
        model = vf.load(saved).set_params(device=machine.device)
        record = earlier_summary(saved.parent).get("source")
        inputs = Inputs(files or [], reading, clinical).completed(record, saved.parent)
        sheets = filter(None, [file_and_column(answers)[0]])
        writing.check(output, inputs.files, [*sheets, *inputs.paths()])
        views = as_fitted(current.read(inputs.files, inputs.reading, like=model), model)
        if record is not None and record["checksum"] != checksum(views):
            if not files:
                raise InputError(
                    f"The input has changed since {result} was made. To teach with it as it is "
                    "now, give its files after the answers."
                )
            if views.ids is None:
                current.warn(f"This is not the input of {result}. Its row numbers may differ.")
        writing.check_features(views)
        annotations = inputs.clinical.read(views, inputs.reading)
        model = taught(model, views, read_answers(answers, views, inputs, current))
        summary = writing.write(model, views, output, inputs, annotations)
    writing.show(summary, output, inputs.files)


@app.command(cls=GroupedHelp)
@with_groups
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.npz, or its folder.")],
    files: Files,
    output: Output,
    *,
    rescale: Annotated[
        str,
        text("auto|always|never", "Match the samples to the model's scale; auto: new batches."),
    ] = "auto",
    validate: Annotated[
        bool, Option("--validate", help="Say whether the clusters hold in these samples.")
    ] = False,
    survival: Annotated[
        str | None, text("FILE[:COLUMNS]", "Also validate on survival, named as for cluster.")
    ] = None,
    annotate: Annotate = False,
    overwrite: Overwrite = False,
    reading: Reading,
    machine: Machine,
) -> None:
    """Assign new samples to the clusters of a saved model."""
    with session(machine) as current:
        from viewfuse.report.ownership import PREDICTION_FILES, check_output

        model = model / "model.npz" if model.is_dir() else model
        source, copies = annotated_source(files) if annotate else (None, [])
        clinical = Clinical(survival=survival)
        outcomes, _ = clinical.survival_source()
        inputs = [model, *files, *reading.paths(), *filter(None, [outcomes])]
        check_output(output, [*PREDICTION_FILES, *copies], overwrite, inputs)
        fitted = vf.load(model).set_params(device=machine.device, rescale=rescale)
        views = current.read(files, reading, like=fitted)
        validation = None
        if (outcome := clinical.read(views, reading)["survival"]) is not None:
            validation = vf.validate(fitted, views, time=outcome.times, event=outcome.events)
        elif validate:
            validation = vf.validate(fitted, views)
        summary = vf.write_predictions(
            fitted, views, output, overwrite=overwrite, annotate=source, validation=validation
        )
        if outcome is not None:
            current.note(f"Survival time: {outcome.time_source}. Event: {outcome.event_source}.")
    from viewfuse.cli import display

    display.show_prediction(summary)
    display.show_written(output, [*PREDICTION_FILES, *copies])


@app.command(cls=GroupedHelp)
@with_groups
def compare(
    files: Files,
    *,
    fitting: Fitting,
    methods: Annotated[
        Names, text("NAMES", "Methods, as NAME[:PARAM=VALUE]; k-means, spectral, 'each view'.")
    ] = None,
    max_samples: Annotated[int, Option(metavar="N", help="Compare on at most N rows.")] = 20_000,
    output: Annotated[
        Path | None, text("DIR", "Also write the table and the labels.", "--output", "-o")
    ] = None,
    overwrite: Overwrite = False,
    reading: Reading,
    machine: Machine,
) -> None:
    """Run methods beside the plain baselines."""
    with session(machine) as current:
        from viewfuse.report.ownership import COMPARISON_FILES, check_output
        from viewfuse.report.tables import write_comparison

        if output is not None:
            check_output(output, COMPARISON_FILES, overwrite, [*files, *reading.paths()])
        views = current.read(files, reading)
        settings = fitting.settings(views)
        if methods:
            settings["methods"] = entrants(methods)
        found = vf.compare(views, max_samples=max_samples, device=machine.device, **settings)
        for name, reason in found.failures.items():
            current.warn(f"{name} could not run. {reason}")
        if found.table.empty:
            raise InputError("No method could run. The warnings above say why.")
        if output is not None:
            write_comparison(found, views, output, overwrite=overwrite)
    from viewfuse.cli import display

    subset = f" of {len(views):,}" if len(found.labels) < len(views) else ""
    display.line(f"{found.n_clusters} clusters in {len(found.labels):,}{subset} samples", "bold")
    rows = found.table.reset_index()
    display.table(rows.to_dict("records"), *rows.columns)
    display.line("\nScore: label-free, higher is better. Agreement: mean ARI with the others.")
    if output is not None:
        display.show_written(output, COMPARISON_FILES)


@app.command(cls=GroupedHelp)
@with_groups
def benchmark(
    data: Annotated[
        list[str], Argument(metavar="DATA", help="A labelled data set: a file, or FILE,FILE,...")
    ],
    *,
    methods: Annotated[
        Names, text("NAMES", f"{METHOD_NAMES}; also mvcge:alpha=0.", "--methods", "--method")
    ] = None,
    seeds: Annotated[int, Option(metavar="N", min=1, help="Runs of each method.")] = 10,
    choose_k: Annotated[
        bool, Option("--choose-k", help="Do not give the methods the number of classes.")
    ] = False,
    output: Annotated[
        Path | None, text("DIR", "Also write CSV, Markdown and LaTeX tables.", "--output", "-o")
    ] = None,
    overwrite: Overwrite = False,
    reading: Reading,
    machine: Machine,
) -> None:
    """Score methods over labelled data sets and seeds."""
    with session(machine) as current:
        from viewfuse.methods import METHODS
        from viewfuse.report.benchmarks import cells, write_benchmark
        from viewfuse.report.ownership import BENCHMARK_FILES, check_output
        from viewfuse.selection.entrants import configured, named_estimators

        sets = data_sets(data)
        if output is not None:
            inputs = [*chain(*sets.values()), *reading.paths()]
            check_output(output, BENCHMARK_FILES, overwrite, inputs)
        named = named_estimators(entrants(methods) or list(METHODS))
        named = {name: configured(each, {"device": machine.device}) for name, each in named.items()}
        views = {name: current.read(files, reading) for name, files in sets.items()}
        runs = vf.benchmark(named, views, seeds, choose_k=choose_k)
        if "error" in runs and runs["error"].notna().all():
            raise InputError("Every run failed. The warnings above say why.")
        if output is not None:
            write_benchmark(runs, output, overwrite=overwrite)
    from viewfuse.cli import display

    display.show_benchmark(cells(runs, str, "{}", "\N{PLUS-MINUS SIGN}"))
    if output is not None:
        display.show_written(output, BENCHMARK_FILES)


def _search(estimator: Any, views: Any, criterion: str, fixed: dict[str, Any]) -> Any:
    from viewfuse.fitting.parameters import one_of

    one_of("score", "truth").check("--search", criterion)
    if criterion == "truth" and views.truth is None:
        raise InputError("--search truth needs known labels. Give them with --truth.")
    truth = views.truth if criterion == "truth" else None
    return vf.search(estimator, views, truth=truth, keep=list(fixed))
