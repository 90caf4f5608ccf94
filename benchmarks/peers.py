"""ViewFuse beside scikit-learn, imml, mvlearn and polyview, on the same shuffled data."""

from operator import itemgetter
from pathlib import Path

import numpy as np

import viewfuse as vf
from benchmarks.common import SEEDS, load, parser, print_table, suite_names
from benchmarks.default import with_means
from benchmarks.isolated import contest

TOOLS = ("ViewFuse", "k-means", "spectral", "NEMO", "EEIMVC", "polyview", "mvlearn")
SIZES = (1000, 2000, 4000, 8000, 16000)
INCOMPLETE = ("3sources_incomplete", "bbcsport_incomplete")


def cell(result, template):
    return result.get("failure") or template.format(**result)


def run_all(views, truth, tools, options):
    with contest(views.tables, truth, options.python, options.timeout) as run:
        return {tool: run(tool) for tool in tools}


def suite(options):
    results = {}

    def row(name, tools):
        results[name] = run_all(*load(options.data, name, 0), tools, options)
        found = (results[name].get(tool, {"failure": "not run"}) for tool in options.tools)
        return name, *(cell(result, "{accuracy:.1f} ({seconds:.2f})") for result in found)

    names, light = suite_names(options.data), [tool for tool in options.tools if tool in TOOLS[:3]]
    tasks = [*((name, options.tools) for name in names), ("ALOI-11025", light)]
    print_table("Accuracy (seconds)", ["Data", *options.tools], (row(*task) for task in tasks))

    def summary(tool):
        """Over the sets that the tool finished, with ViewFuse on the same sets."""
        done = [name for name in names if "failure" not in results[name][tool]]
        theirs, ours = (
            {key: [results[name][t][key] for name in done] for key in results[names[0]]["ViewFuse"]}
            for t in (tool, "ViewFuse")
        )
        return (
            *(tool, len(done), np.mean(theirs["accuracy"]), np.mean(ours["accuracy"])),
            *(np.mean(theirs["nmi"]), sum(theirs["seconds"])),
            *(
                sum(theirs["seconds"]) / sum(ours["seconds"]),
                round(max(theirs["megabytes"], default=0)),
            ),
        )

    header = ["Tool", "Sets finished", "Accuracy", "ViewFuse on those", "NMI", "Seconds"]
    print_table("Suite", [*header, "Times ViewFuse's", "Peak MB"], map(summary, options.tools))
    totals = (
        (tool, sum(r[tool].get("seconds", np.nan) for r in results.values())) for tool in light
    )
    print_table("Suite and ALOI-11025", ["Tool", "Seconds"], totals)


def baselines(options):
    """Our baselines, their variants, and other implementations."""
    tools = (
        *("SNF", "SNF, scaled", "snf2"),
        *("CoRegSpectral", "CoRegSpectral, scaled", "CoRegSpectral, kNN", "polyview"),
        *("MultiNMF", "MultiNMF, scaled"),
    )

    def row(name):
        results = run_all(*load(options.data, name, 0), tools, options)
        return [results[tool].get(key, np.nan) for tool in tools for key in ("accuracy", "seconds")]

    header = ["Data", *(f"{tool}, {unit}" for tool in tools for unit in ("%", "s"))]
    print_table("Baselines", header, with_means({"suite": suite_names(options.data)}, row))


def incomplete(options):
    tools = [tool for tool in options.tools if tool in ("ViewFuse", "NEMO", "EEIMVC")]

    def row(name):
        views = vf.read_views(options.data.parent / "inputs" / "mat" / f"{name}.mat")
        runs = []
        for seed in SEEDS:
            shuffled = views[np.random.default_rng(seed).permutation(len(views))]
            with contest(shuffled.tables, shuffled.truth, options.python) as run:
                runs.append([itemgetter("accuracy", "nmi")(run(tool, seed)) for tool in tools])
        return name, *(f"{accuracy:.1f} / {nmi:.1f}" for accuracy, nmi in np.mean(runs, axis=0))

    print_table("Naturally incomplete data: accuracy / NMI", ["Data", *tools], map(row, INCOMPLETE))


def growth(options):
    seconds = {tool: [] for tool in options.tools}

    def row(step, n):
        views = vf.datasets.make_views(n, 20)
        going = [tool for tool in options.tools if len(seconds[tool]) == step]
        results = run_all(views, views.truth, going, options)
        for tool, result in results.items():
            seconds[tool] += [result["seconds"]] if "seconds" in result else []
        found = (results.get(tool, {"failure": "not run"}) for tool in options.tools)
        return n, *(cell(result, "{seconds:.2f} s, {megabytes:.0f} MB") for result in found)

    print_table("Growth", ["Samples", *options.tools], (row(*size) for size in enumerate(SIZES)))
    if options.plot:
        plot(seconds, options.plot)


def plot(seconds, path):
    from matplotlib.figure import Figure

    ax = Figure(figsize=(6.4, 3.6), layout="constrained").subplots()
    for (tool, times), colour in zip(
        seconds.items(), vf.plots.cluster_colours(np.arange(len(seconds))), strict=True
    ):
        width = 3 if tool == "ViewFuse" else 1.3
        ax.loglog(SIZES[: len(times)], times, "o-", color=colour, label=tool, lw=width, ms=4)
    ax.set(xlabel="Samples", ylabel="Seconds")
    ax.set_xticks(SIZES, [f"{n:,}" for n in SIZES])
    ax.set_xticks([], minor=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.legend(loc="outside right upper", frameon=False)
    ax.figure.savefig(path, dpi=120)


PARTS = {part.__name__: part for part in (suite, baselines, incomplete, growth)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("python", help="the interpreter of the environment with the peers")
    arguments.add_argument("--parts", choices=PARTS, nargs="+", default=PARTS)
    arguments.add_argument("--against", choices=TOOLS[1:], nargs="+", default=TOOLS[1:])
    arguments.add_argument("--timeout", type=float, default=60, help="seconds for one run")
    arguments.add_argument("--plot", type=Path, help="where to save the picture of growth")
    chosen = arguments.parse_args()
    chosen.tools = ["ViewFuse", *chosen.against]
    for part in chosen.parts:
        PARTS[part](chosen)
