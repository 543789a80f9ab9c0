"""Learning from a few labeled rows and many unlabeled ones, on JAX.

Names are imported on first use, so the pure functions cost little more than JAX itself.
"""

import importlib
from typing import Any

_SUBPACKAGES = ("datasets", "plots")
_EXPORTS = {
    "numerics.linalg": "project_psd",
    "numerics.sparse": "SparseMatrix",
    "numerics.status": "Status",
    "features.hidden": "HiddenLayer LazyFeatures hidden_features random_layer",
    "graphs.laplacian": "Laplacian apply_laplacian edge_graph graph_laplacian neighbor_graph",
    "core.hinge_problem": "HingeProblem MetricSolution",
    "core.hinge_solver": "solve_hinge",
    "features.kernels": "KernelMap fit_kernel_map kernel_features rbf_kernel",
    "features.labels": "Labels class_labels real_labels",
    "graphs.neighbors": "Neighbors nearest_neighbors",
    "solvers.path": "RidgePath Spectrum factorize leave_one_out path_solution ridge_path",
    "solvers.ridge": "Solution solve_elm solve_sselm",
    "features.scaling": "Scaler fit_scaler scale",
    "graphs.scatter": "neighbor_scatter",
    "solvers.triplets": "Triplets label_triplets listed_triplets triplet_loss",
    "core.stages": "Method",
    "methods.elm.lapsvm": "solve_lapsvm",
    "methods.elm.tsvm": "solve_tsvm",
    "methods.elm.uselm": "solve_uselm",
    "methods.metric.rs3ml": "solve_rs3ml",
    "estimators.metric": "RS3ML",
    "estimators.metric_rivals": "KernelA KernelBeta LMNN LRML S3ML SDA",
    "estimators.auto": "AutoClassifier",
    "estimators.elm": "ELMClassifier ELMRegressor",
    "estimators.sselm": "SSELMClassifier SSELMRegressor",
    "estimators.kernel": "LapRLS LapSVM TSVM",
    "estimators.uselm": "USELM",
    "estimators.kinds": "Classifier Embedder Regressor",
    "estimators.problem": "UnreachedRowsWarning",
    "files.errors": "FileFormatError",
    "files.models": "load save",
    "files.results": "load_sweep save_sweep",
    "sweeps.mapping": "grid_map",
    "sweeps.selection": "best_settings select_best",
    "sweeps.splits": "LabeledKFold Splits few_label_splits",
    "sweeps.sweep": "sweep",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = [*_SUBPACKAGES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"jaxssl.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("jaxssl")
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxssl' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"jaxssl.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
