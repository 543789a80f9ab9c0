"""The stages of `AutoClassifier`, in order."""

from jaxssl.core.stages import Method
from jaxssl.methods.auto.bases import fit_kernels
from jaxssl.methods.auto.folds import make_folds
from jaxssl.methods.auto.members import first_round
from jaxssl.methods.auto.metrics import second_round
from jaxssl.methods.auto.model import check, merge, mix, predict
from jaxssl.methods.auto.views import survey
from jaxssl.methods.auto.votes import voting_round

AUTO = Method(
    stages={
        "sample": survey,
        "folds": make_folds,
        "kernels": fit_kernels,
        "first": first_round,
        "second": second_round,
        "voting": voting_round,
        "mixture": mix,
        "model": merge,
        "checks": check,
    },
    apply=lambda model, X: predict(model, X)[0],
    sparse=True,
    one_by_one=True,
)
