"""The stages of `AutoClassifier`, in order."""

from jaxssl.core.stages import Method, reading
from jaxssl.methods.auto.advice import rows_to_label
from jaxssl.methods.auto.bases import fit_kernels
from jaxssl.methods.auto.folds import make_folds
from jaxssl.methods.auto.landmarks import place_landmarks, sample_rows
from jaxssl.methods.auto.model import check, merge, predict
from jaxssl.methods.auto.rounds import first_round, second_round
from jaxssl.methods.auto.views import fit_views

AUTO = Method(
    stages={
        "sample": sample_rows,
        "views": reading(fit_views, X="sample"),
        "landmarks": place_landmarks,
        "folds": make_folds,
        "kernels": fit_kernels,
        "first": first_round,
        "second": second_round,
        "checks": check,
        "model": merge,
        "predictions": predict,
        "advice": rows_to_label,
    },
    apply=lambda model, X: predict(model, X)[0],
    one_by_one=True,
)
