"""The stages of `AutoClassifier`."""

from jaxssl.core.stages import Method
from jaxssl.methods.auto.advice import rows_to_label
from jaxssl.methods.auto.ensemble import fit_auto, predict_auto

AUTO = Method(
    stages={
        "fit": fit_auto,
        "model": lambda fit: fit[0],
        "checks": lambda fit: fit[1],
        "predictions": predict_auto,
        "advice": lambda model, X, labels, predictions: rows_to_label(model.views, X, labels, predictions[0]),
    },
    apply=lambda model, X: predict_auto(model, X)[0],
    max_lanes=1,
)
