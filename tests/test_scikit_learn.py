"""scikit-learn's own estimator checks."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from tests.test_contract import ESTIMATORS, each

EXCEPTIONS = {"check_classifiers_classes": "it uses -1 as a class, which here marks an unlabeled row"}
EXCEPTIONS["check_class_weight_classifiers"] = 'it passes a dict, and class_weight is only "balanced" or None'
for storage in "dense", "sparse":
    EXCEPTIONS[f"check_sample_weight_equivalence_on_{storage}_data"] = (
        "a weight repeats a row's label, but not its part in the columns' scales and the graph"
    )


@pytest.mark.filterwarnings("ignore")
@each(ESTIMATORS, quick=[])
def test_estimator_checks(kind):
    estimator = kind()
    small = {"n_hidden": 100, "n_heads": 1, "n_steps": 100}
    settings = estimator.get_params()
    estimator.set_params(
        **{name: min(most, settings[name]) for name, most in small.items() if name in settings}
    )
    results = check_estimator(estimator, expected_failed_checks=EXCEPTIONS, on_fail=None)
    assert {
        result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
    } == {}
    assert sum(result["status"] == "passed" for result in results) > 35
