"""Co-training, tri-training and Coreg from sslearn, as name → (estimator, grid) for `jaxssl.sweep`.

scikit-learn does not recognize sslearn's estimators as classifiers or regressors, so each is given the tags
that say so.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sslearn import wrapper


class _CoTraining(ClassifierMixin, wrapper.CoTraining):
    """The two views are random halves of the columns, since our data sets have no natural ones."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        columns = np.random.default_rng(self.random_state).permutation(X.shape[1])
        classes, codes = np.unique(y[y != -1], return_inverse=True)
        numbered = np.full(len(y), -1)
        numbered[y != -1] = codes  # sslearn takes a class's position for its name
        super().fit(X, numbered, features=np.array_split(columns, 2))
        self.classes_ = classes
        return self


class _TriTraining(ClassifierMixin, wrapper.TriTraining):
    pass


class _Answers(np.ndarray):
    """sslearn stores arrays of one prediction as numbers, which NumPy no longer allows."""

    def __float__(self) -> float:
        return self.item()


class _Neighbors(KNeighborsRegressor):
    def predict(self, X: np.ndarray) -> np.ndarray:
        return super().predict(X).view(_Answers)


class _Coreg(wrapper.CoReg):
    """sslearn 1.1 picks rows by y - h² where Zhou and Li have (y - h)², so this is not quite their method."""

    def __sklearn_tags__(self) -> Any:
        return _Neighbors().__sklearn_tags__()

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.h1, self.h2 = _Neighbors(self.k1, p=self.p1), _Neighbors(self.k2, p=self.p2)
        self.n_features_in_ = X.shape[1]  # by which a pipeline knows that it is fitted
        return super().fit(X, y)


def tri_training() -> _TriTraining:
    """Its base learner is logistic regression on the columns as they are, since they share a unit."""
    return _TriTraining(LogisticRegression(max_iter=1000), random_state=0)


CLASSIFIERS = {
    "co-training": (
        make_pipeline(StandardScaler(), _CoTraining(LogisticRegression(), max_iterations=10, random_state=0)),
        {},
    ),
    "tri-training": (tri_training(), {}),
}
REGRESSORS = {
    "Coreg (sslearn)": (
        make_pipeline(StandardScaler(), _Coreg(max_iterations=5, pool_size=10, random_state=0)),
        {},
    )
}
