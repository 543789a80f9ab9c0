"""The classifier with no settings, from its blocks in order."""

from jaxtyping import Array, Float

from jaxssl.features.labels import Labels
from jaxssl.methods.auto.advice import rows_to_label
from jaxssl.methods.auto.bases import fit_kernels
from jaxssl.methods.auto.folds import make_folds
from jaxssl.methods.auto.landmarks import place_landmarks, sample_rows
from jaxssl.methods.auto.model import AutoModel, check, merge, predict
from jaxssl.methods.auto.rounds import first_round, second_round
from jaxssl.methods.auto.views import fit_views
from jaxssl.numerics.compiled import in_blocks


@in_blocks
def fit_auto(X: Float[Array, "n d"], labels: Labels) -> AutoModel:
    """Fit the classifier with no settings. `model(X)` gives each row's calibrated class probabilities.

    It averages kernel ridge fits, each weighed by how well it predicts held-out labels, and then fits in two
    metrics that it learns from the resulting soft labels. Up to 2,500 rows it costs O(n³); beyond, O(n).

    Args:
        X: The rows, n×d.
        labels: The labeled rows, from `class_labels`.

    >>> import jaxssl
    >>> X, y = jaxssl.datasets.load("wine")
    >>> labels = jaxssl.class_labels(y, jaxssl.few_label_splits(y, per_class=5).labeled[0], n_classes=3)
    >>> bool((fit_auto(X, labels)(X).argmax(1) == y).mean() > 0.9)
    True
    """
    sample = sample_rows(X)
    views = fit_views(sample)
    folds = make_folds(X, labels)
    kernels = fit_kernels(views, place_landmarks(views, sample, X), sample, X, folds)
    first = first_round(kernels, folds)
    second = second_round(kernels, first, folds)
    checks = check(first, second, folds)
    model = merge(views, kernels, first, second, checks)
    chances, reached = predict(model, X)
    advice = rows_to_label(views, X, labels, (chances, reached))
    return model._replace(fitted=chances, summary=(folds, checks, reached, advice))
