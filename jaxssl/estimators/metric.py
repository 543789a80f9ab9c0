"""RS3ML, and what the estimators that learn a Mahalanobis matrix share."""

from typing import Any, Self

import numpy as np
import optax

from jaxssl.estimators.coding import Targets
from jaxssl.estimators.inputs import Table, check_rows
from jaxssl.estimators.kinds import Embedder
from jaxssl.estimators.settings import Count, NonNegative, Positive, checked
from jaxssl.features.pairs import Pairs
from jaxssl.features.scaling import Standardize
from jaxssl.methods.rs3ml import Penalty, Solver, TripletChoice, choose_triplets, fit_rs3ml
from jaxssl.numerics.sizes import round_up
from jaxssl.solvers.triplets import listed_triplets


class MetricLearner(Embedder):
    """Learns a distance (x − x')ᵀM(x − x'), which is Euclidean after `transform`."""

    least_label_capacity = 16
    standardize: Standardize = "auto"

    @property
    def components_(self) -> np.ndarray:
        """L with M = LᵀL, the most important row first. `transform` gives (X − the fit's mean)·Lᵀ."""
        return self.model_.components

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """Return M in the units of the user's columns, whether or not they were standardized."""
        return self.model_.matrix.copy()

    @property
    def dropped_features_(self) -> np.ndarray:
        """The names of the columns that M ignores: a DataFrame's own, otherwise "x0", "x1" and so on."""
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        return np.asarray(names, dtype=object)[~self.components_.any(0)]


class PairLearner(MetricLearner):
    """A metric learner that takes pairs of rows in place of labels."""

    def fit(self, X: Any, y: Any = None, pairs: Any = None) -> Self:
        """Fit on all rows of X. In y, -1, None, NaN and "" mark unlabeled rows.

        `pairs=(similar, dissimilar)` replaces y. Each is an array of row numbers, with one pair in each row.
        """
        with self._fitting():
            if pairs is None:
                self._fit(*self._read(X, y))
            else:
                if y is not None:
                    raise ValueError("pairs take the place of y, so give only one of the two.")
                X = check_rows(self, X, reset=True)
                self.__dict__.pop("classes_", None)
                self._fit(X, None, labels=_checked_pairs(pairs, X.shape[0]))
        return self


class HingeLearner(MetricLearner):
    """A metric learner that minimizes a triplet hinge, and keeps the solver's evidence."""

    one_by_one = True
    optimizer: optax.GradientTransformation | None = None
    tol: Positive = 0.01
    max_steps: Count = 3000

    def _fit(self, X: Table, targets: Targets | None, *args: Any, **given: Any) -> Any:
        solution = super()._fit(X, targets, *args, **given).solution
        self.objective_, self.lower_bound_ = float(solution.objective), float(solution.lower_bound)
        self.objective_history_ = solution.history[~np.isnan(solution.history)]
        self.converged_, self.n_iter_ = bool(solution.converged), int(solution.steps)


class RS3ML(HingeLearner, PairLearner):
    """Regularized semi-supervised sparse metric learning (Wang and Li; a reconstruction).

    Minimizes mean [1 + D_ij − D_ik]₊ + lam1·⟨R, M⟩ + lam2·Ω(M) over M ⪰ 0. The mean is over triplets of
    labeled rows with y_i = y_j ≠ y_k, and R is the weighted scatter of all rows' neighbors.
    With over 5,120 rows, R comes from a sample. docs/metrics.md has the details.

    Attributes:
        components_, dropped_features_: A root of M, and the names of the columns that M ignores.
        triplets_: Which triplets the objective had: "all", "mined", or "given" for your triplets or pairs.
        objective_, lower_bound_: The optimum lies between the two.
        converged_: Whether they are within `tol` of each other.
        objective_history_: The best objective at the start and at each check since; with
            the other two solvers, at each step.
        n_iter_: The steps taken.

    >>> import numpy as np
    >>> from jaxssl import RS3ML, datasets, few_label_splits
    >>> X, y = datasets.load("iris")
    >>> partial = np.where(few_label_splits(y, per_class=5, n_splits=1).labeled[0], y, -1)
    >>> model = RS3ML().fit(X, partial)
    >>> model.converged_, model.transform(X).shape
    (True, (150, 4))
    """

    method = fit_rs3ml
    takes_triplets = True
    lam1: NonNegative = 0.3
    lam2: NonNegative = 0.003
    penalty: Penalty = "l1"
    triplets: TripletChoice = "auto"
    n_neighbors: Count = 10
    use_similarity: bool = True
    use_density: bool = True
    solver: Solver = "certified"
    step_size: Positive = 0.1
    tol: Positive | None = None  # type: ignore[assignment]

    def fit(self, X: Any, y: Any = None, triplets: Any = None, pairs: Any = None) -> Self:  # type: ignore[override]
        """Fit on all rows of X. In y, -1, None, NaN and "" mark unlabeled rows.

        `triplets` replaces y: each (i, j, k) asks that row i of X be nearer to row j than to row k. So does
        `pairs=(similar, dissimilar)`, of which each is an array of row numbers, with one pair in each row.
        """
        if triplets is not None and pairs is not None:
            raise ValueError("Give either triplets or pairs.")
        with self._fitting():
            if pairs is not None:
                super().fit(X, y, pairs)
                self.triplets_ = "given"
            elif triplets is None:
                X, targets = self._read(X, y)
                assert targets is not None
                self.triplets_ = self._settled("triplets", self.triplets, targets, targets.labeled[None])
                self._fit(X, targets, triplets=checked(RS3ML, "triplets", self.triplets_))
            else:
                X, self.triplets_ = check_rows(self, X, reset=True), "given"
                self.__dict__.pop("classes_", None)
                self._fit(
                    X, None, labels=listed_triplets(_checked_tuples(triplets, X.shape[0], "triplet", 3))
                )
        return self

    def _settled(self, name: str, value: Any, targets: Targets, masks: np.ndarray) -> Any:
        if name != "triplets" or not isinstance(value, str):
            return value
        counts = [np.bincount(targets.values[mask]) for mask in masks]
        choices = {choose_triplets(value, each.sum(), each.max()) for each in counts}  # type: ignore[arg-type]
        return "mined" if "mined" in choices else choices.pop()


def _checked_pairs(pairs: Any, n_rows: int) -> Pairs:
    """The pairs, padded so that about as many share compiled code."""
    if not isinstance(pairs, tuple | list) or len(pairs) != 2:
        raise ValueError("pairs must be (similar, dissimilar): two arrays of row numbers in 2 columns.")
    similar = _checked_tuples(pairs[0], n_rows, "similar pair", 2)
    dissimilar = _checked_tuples(pairs[1], n_rows, "dissimilar pair", 2)
    codes = [np.sort(each.astype(np.int64)) @ [n_rows, 1] for each in (similar, dissimilar)]
    if (both := np.intersect1d(*codes)).size:
        first, second = divmod(both[0], n_rows)
        raise ValueError(f"Rows {first} and {second} are listed both as similar and as dissimilar.")

    def padded(listed: np.ndarray) -> Any:
        more = round_up(len(listed), per_doubling=2) - len(listed)
        return np.pad(listed.astype(int), ((0, more), (0, 0)), constant_values=-1)

    return Pairs(padded(similar), padded(dissimilar))


def _checked_tuples(given: Any, n_rows: int, name: str, width: int) -> np.ndarray:
    """Triplets or pairs of row numbers, as an array."""
    tuples = np.asarray(given)
    if tuples.size == 0:
        raise ValueError(f"The list of {name}s is empty, so there is no {name} to learn from.")
    if tuples.ndim != 2 or tuples.shape[1] != width or tuples.dtype.kind not in "iu":
        raise ValueError(
            f"{name}s must be row numbers in {width} columns; got {tuples.dtype} of shape {tuples.shape}."
        )
    faults = {
        f"names a row outside 0..{n_rows - 1}": (tuples < 0) | (tuples >= n_rows),
        "names a row twice": tuples == np.roll(tuples, 1, axis=1),
    }
    for fault, found in faults.items():
        if found.any():
            first = found.any(1).argmax()
            raise ValueError(f"{name.capitalize()} {first}, {tuples[first].tolist()}, {fault}.")
    return tuples
