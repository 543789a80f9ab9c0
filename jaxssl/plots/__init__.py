"""Plots of sweeps and of fitted models. All but `panels` draw on the axes `ax`, or on new ones."""

from jaxssl.plots.fitted import convergence, embedding, learned_metric
from jaxssl.plots.sweeps import grid_heatmap, learning_curve, method_comparison, panels

__all__ = [
    "convergence",
    "embedding",
    "grid_heatmap",
    "learned_metric",
    "learning_curve",
    "method_comparison",
    "panels",
]
