"""The classifier with no settings, from its blocks in order."""

from typing import Literal

from jaxssl.features.labels import Labels
from jaxssl.methods.auto.advice import advise, spacing
from jaxssl.methods.auto.bases import fit_graph, fit_kernels
from jaxssl.methods.auto.folds import MAX_CENTERS, make_folds
from jaxssl.methods.auto.graph import as_edges, as_features, graph_coordinates, join
from jaxssl.methods.auto.members import first_round, fit_view
from jaxssl.methods.auto.metrics import second_round
from jaxssl.methods.auto.model import AutoModel, merge, mix
from jaxssl.methods.auto.views import N_VIEWS, survey
from jaxssl.methods.auto.votes import voting_round
from jaxssl.methods.checks import fit_function
from jaxssl.numerics.rows import Mask, Rows
from jaxssl.numerics.sparse import SparseMatrix

ClassWeight = Literal["balanced", None]


@fit_function
def fit_auto(
    X: Rows,
    labels: Labels,
    mask: Mask = None,
    graph: SparseMatrix | None = None,
    *,
    class_weight: ClassWeight = None,
) -> AutoModel:
    """Fit the classifier with no settings. `model(X)` gives each row's calibrated class probabilities.

    It averages kernel ridge fits, each weighed by how well it predicts held-out labels: first on fixed
    kernels, and then in four learned metrics. Above 400 labels, votes of the nearest labels join them. Up to
    2,560 rows it costs O(n³); beyond, O(n).

    Args:
        X: The rows, n×d, as an array or a `SparseMatrix`.
        labels: The labeled rows, from `class_labels`.
        mask: True on the real rows. The others are padding, and change no result.
        graph: A symmetric matrix of edges between the rows, such as citations. The edges, and features that
            are propagated over them, then join the members, and `model.fitted` holds every row's
            probabilities.
        class_weight: None seeks the fewest mistakes. "balanced" weighs all classes alike, however rare: the
            probabilities are those that equal classes would have.

    >>> import jaxssl
    >>> X, y = jaxssl.datasets.load("wine")
    >>> labels = jaxssl.class_labels(y, jaxssl.few_label_splits(y, per_class=5).labeled[0], n_classes=3)
    >>> bool((fit_auto(X, labels)(X).argmax(1) == y).mean() > 0.9)
    True
    """
    model = _fit_rows(X, labels, mask, class_weight == "balanced")
    if graph is None:
        return model
    tables = [graph_coordinates(rows, graph, mask) for rows in (as_features(X, mask), as_edges(graph, mask))]
    on_graph = [_fit_rows(table, labels, mask, class_weight == "balanced") for table in tables]
    chances = [fit(table) for fit, table in zip([model, *on_graph], [X, *tables], strict=True)]
    return join([model, *on_graph], chances, X, tables[0], labels, graph, mask)


def _fit_rows(X: Rows, labels: Labels, mask: Mask, balanced: bool) -> AutoModel:
    sample = survey(X, mask)
    folds = make_folds(X, labels, sample, mask)
    kernels = [fit_kernels(fit_graph(sample, view), folds, view) for view in range(N_VIEWS)]
    first = first_round(sample, kernels, [fit_view(view, sample, folds) for view in kernels])
    second = second_round(X, sample, first, folds)
    voting = voting_round(X, sample, folds) if len(labels.rows) > MAX_CENTERS else None
    mixture = mix(sample, folds, first, second, voting, balanced=balanced)
    advice = advise(sample, spacing(sample), folds, mixture.on_sample[0])
    return merge(X, sample, folds, kernels, first, second, voting, mixture, advice)
