"""The only classes that a model file can name: jaxssl's estimators, and the records that they keep."""

from importlib import import_module

_HOMES = {
    "estimators.auto": "AutoClassifier",
    "estimators.auto_regressor": "AutoRegressor RegressionReport",
    "estimators.auto_report": "Report",
    "estimators.elm": "ELMClassifier ELMRegressor",
    "estimators.encoder": "TableEncoder",
    "estimators.graph_rivals": "GAT GCN LDS Poisson",
    "estimators.kernel": "LapRLS LapSVM TSVM",
    "estimators.metric": "RS3ML",
    "estimators.metric_rivals": "KernelA KernelBeta LMNN LRML S3ML SDA",
    "estimators.sselm": "SSELMClassifier SSELMRegressor USELM",
    "features.hidden": "HiddenLayer",
    "features.labels": "Labels",
    "features.scaling": "Scaler",
    "frames.codes": "CategoryCode DateCode NumberCode",
    "frames.sentences": "SentenceModel",
    "frames.text": "TextCode",
    "frames.words": "WordModel",
    "methods.auto.bases": "Bases Landmarks",
    "methods.auto.metrics": "MetricFit",
    "methods.auto.model": "AutoModel",
    "methods.auto.views": "View",
    "methods.auto_regressor.processes": "ProcessMixture TargetWarps",
    "methods.auto_regressor.regressor": "AutoRegressorModel",
    "methods.auto_regressor.table": "ColumnViews",
    "methods.elm": "LabeledFeatures Moments",
    "methods.lds": "PathLandmarks PathMachine",
    "methods.models": "ELMModel KernelMachine LinearMetric",
    "methods.stored": "StoredScores",
    "numerics.sparse": "SparseMatrix",
    "solvers.calibration": "Calibration",
    "solvers.left_out": "HeldOut",
    "tables.columns": "CategoryColumn DateColumn NumberColumn TextColumn",
    "tables.table_model": "TableModel",
}
_MODULES = {name: f"jaxssl.{module}" for module, names in _HOMES.items() for name in names.split()}


def known_class(name: str) -> type | None:
    """Files hold bare names, so a class can move to another module without breaking them."""
    return getattr(import_module(_MODULES[name]), name) if name in _MODULES else None
