"""Plots of a fitted model. Each takes Matplotlib axes as `ax`, or makes some, and returns them."""

from viewfuse.report.charts import confusion, convergence, k_curve, variance, view_weights
from viewfuse.report.dots import dot_plot
from viewfuse.report.experiments import scores, sensitivity
from viewfuse.report.heat_maps import heat_map, markers
from viewfuse.report.kaplan_meier import survival
from viewfuse.report.levels import consensus_matrix, tree
from viewfuse.report.origins import batches, tissue
from viewfuse.report.samples import consensus_graph, embedding, silhouettes
from viewfuse.report.style import cluster_colours, save

__all__ = [
    "batches",
    "cluster_colours",
    "confusion",
    "consensus_graph",
    "consensus_matrix",
    "convergence",
    "dot_plot",
    "embedding",
    "heat_map",
    "k_curve",
    "markers",
    "save",
    "scores",
    "sensitivity",
    "silhouettes",
    "survival",
    "tissue",
    "tree",
    "variance",
    "view_weights",
]
