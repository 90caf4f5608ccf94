"""Time for each iteration against the plain transcriptions, and peak memory on 70,000 samples."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from copy import deepcopy

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import evaluate, fitting, load, print_table
from benchmarks.papers import plain_lre, plain_mvcge, plain_mvdale
from benchmarks.papers.inputs import dense, prepared
from viewfuse import LRELAMVSC, MVCGE, MVDALENMF
from viewfuse._linalg.dense import row_norms, unit_rows
from viewfuse._runtime.threads import claim_cores
from viewfuse.methods.lre import solver
from viewfuse.methods.mvcge.embedding import alternate, rotated_start
from viewfuse.methods.mvcge.estimator import MANY_NEIGHBOURS
from viewfuse.methods.mvcge.graph import Penalties, SparseGraph
from viewfuse.methods.mvcge.kernels import GaussianKernel
from viewfuse.methods.mvdale.consensus import fine_tune
from viewfuse.methods.mvdale.pretraining import pretrain
from viewfuse.methods.mvdale.updates import Input, Network, net_graph
from viewfuse.preprocess.joint import equal_weights
from viewfuse.preprocess.pca import fit_pca
from viewfuse.preprocess.scaling import Scaled

REPEATS = 3
ROUNDS = 5  # of ours in each timing; one round is too short for the clock
LARGE_SET = "MNIST-70k-rc"


def mvdale_races(data):
    """Yields a name, the plain function and ours. Each returns how many rounds it ran."""
    model, rng = MVDALENMF(), np.random.default_rng(0)
    tables = prepared(load(data, "Handwritten", 0)[0], MVDALENMF)
    factors = pretrain(tables, model.layers, 30, model.init, rng)
    graphs = [net_graph(layer, model.n_neighbors, True) for layer in factors[0][1]]
    delta, lam, dense_graphs = model.error_correction, model.graph_weight, dense(graphs)
    views = [
        plain_mvdale.View(X, dense(W), dense(H), dense_graphs, delta, lam)
        for X, (W, H) in zip(dense(tables), factors, strict=True)
    ]
    networks = [
        Network(Input(table), W, H, [lam * graph for graph in graphs], delta)
        for table, (W, H) in zip(tables, factors, strict=True)
    ]
    weights = np.full(len(views), len(views) ** -model.gamma)

    def plain():
        plain_mvdale.objective(views, plain_mvdale.iterate(views, views[0].H[-1], weights), weights)
        return 1

    def ours():
        return len(fine_tune(networks, "equal", model.gamma, ROUNDS)[2])

    yield "Handwritten: a round of fine-tuning, with J", plain, ours


def lre_races(data):
    model, rng, k = LRELAMVSC(), np.random.default_rng(0), 6
    views = load(data, "Reuters-1200", 0)[0]
    scaled = list(map(Scaled, prepared(views, LRELAMVSC, k)))
    tables = dense(view.table for view in scaled)
    penalties = model.rank_penalty, model.error_threshold, model.temperature
    prior = equal_weights(len(tables))

    def our_start():
        reduced = [fit_pca(view, 4 * k, model.whiten, seed=0).scores for view in scaled]
        capped = [unit_rows(scores, np.median(row_norms(scores))) for scores in reduced]
        return solver.start(capped, 2 * k, *penalties, prior)

    def our_rounds(problem, state):
        return len(solver.solve(problem, deepcopy(state), "block", -1, ROUNDS).objective)

    def plain_rounds(plain):
        for _ in range(ROUNDS):
            plain_lre.iterate(plain)
            plain_lre.objective(plain)
        return ROUNDS

    def plain_with_reduction():
        reduced = [plain_lre.reduced(X, 4 * k, model.whiten) for X in tables]
        return plain_rounds(plain_lre.Model.like(*solver.start(reduced, 2 * k, *penalties, prior)))

    def printed_round():
        for view in printed:
            view.iterate()
        return 1

    start = our_start()
    plain = plain_lre.Model.like(*start)
    printed = [plain_lre.PrintedView(X.T, 2 * k, rng, 0.8, 1e-6, 1e-4) for X in tables]
    yield (
        "Reuters-1200: a round on the same reduced views, with J",
        lambda: plain_rounds(plain),
        lambda: our_rounds(*start),
    )
    yield (
        f"The same, with the reduction and start shared out over {ROUNDS} rounds",
        plain_with_reduction,
        lambda: our_rounds(*our_start()),
    )
    yield (
        "A round of the printed Algorithm 1, against ours",
        printed_round,
        lambda: our_rounds(*start),
    )


def mvcge_races(data):
    model = MVCGE()
    tables = prepared(load(data, "UCI", 0)[0], MVCGE)
    kernels = list(map(plain_mvcge.gaussian_kernel, dense(tables)))
    unit = len(tables) / (2 * len(tables[0]) ** 0.5)
    penalties = Penalties(*(unit * p for p in (model.alpha, model.smoothness, model.convolution)))

    def our_graph():
        return SparseGraph(list(map(GaussianKernel, tables)), MANY_NEIGHBOURS, penalties)

    graph = our_graph()
    projection = rotated_start(graph.matrix, 10, tables[0], np.random.default_rng(0))
    start = *dense([graph.matrix, projection, projection]), graph.weights

    def plain():
        S, H, P, w = plain_mvcge.iterate(kernels, *start, penalties)
        # The weights already hold the residuals, so J does not pay for them twice.
        (0.5 / w).sum() + plain_mvcge.penalty(S, H, P, *penalties)
        return 1

    def rounds(graph):
        return len(alternate(graph, projection, penalties, 0, ROUNDS).objective)

    yield "UCI: a round of H, P, S and w, with J", plain, lambda: rounds(deepcopy(graph))
    yield (
        f"The same, with our neighbour search shared out over {ROUNDS} rounds",
        plain,
        lambda: rounds(our_graph()),
    )


RACES = {"mvdale-nmf": mvdale_races, "lre-lamvsc": lre_races, "mvcge": mvcge_races}


def speed(paper, data):
    def row(name, plain, ours):
        cells = [name]
        for threads, clock in ((1, time.process_time), (None, time.perf_counter)):
            with threadpool_limits(threads):
                slow, fast = _best(plain, clock, nullcontext), _best(ours, clock, claim_cores)
            cells += [f"{1000 * slow:.4g} / {1000 * fast:.3g}", slow / fast]
        return cells

    print_table(
        "Milliseconds for each iteration: dense float64 transcription / ours",
        ["Work", "One thread", "Ratio", "All cores", "Ratio"],
        (row(*race) for race in RACES[paper.estimator.method_name](data)),
    )


def memory(paper, data):
    # A child of the fork server starts small; one of ours would inherit this process's peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        row = pool.submit(_fit_large_set, paper.estimator, data).result()
    header = ["Data", "Accuracy", "NMI", "Seconds", "Peak GB, with reading the file"]
    print_table("A large set, in a process of its own", header, [row])


def _fit_large_set(estimator, data):
    scores = evaluate(fitting(estimator), data, LARGE_SET, seeds=[0])
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return [LARGE_SET, scores["accuracy"], scores["nmi"], scores["seconds"], f"{peak:.2f}"]


def _best(function, clock, context):
    """Seconds for each round. The best of a few runs leaves out compilation and other load."""
    times = []
    with context():
        while len(times) < REPEATS and sum(times) < 1:
            start = clock()
            rounds = function()
            times.append((clock() - start) / rounds)
    return min(times)
