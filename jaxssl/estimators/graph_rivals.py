"""Classifiers that work on the graph itself: Poisson learning, GCN, GAT and low-density separation."""

from typing import ClassVar

from jaxssl.estimators.kinds import Classifier, MetricGraphClassifier
from jaxssl.estimators.settings import BelowOne, Count, NonNegative, Positive, Seed
from jaxssl.features.scaling import Standardize
from jaxssl.graphs.laplacian import Weighting
from jaxssl.graphs.neighbors import NeighborSearch
from jaxssl.methods.gat import fit_gat
from jaxssl.methods.gcn import fit_gcn
from jaxssl.methods.lds import fit_lds
from jaxssl.methods.poisson import fit_poisson


class _IterativeClassifier(Classifier):
    takes_sparse = True
    one_by_one = True
    least_label_capacity = 128
    standardize: Standardize = "auto"


class Poisson(_IterativeClassifier, MetricGraphClassifier):
    """Poisson learning (Calder, Cook, Thorpe and Slepčev 2020), which is made for very few labels.

    It solves (D − W + εD) u = Σ_labeled (y_j − ȳ) δ_j in each connected part of the graph. The model keeps
    the rows of the fit, and answers a new row from the nearest of them.

    Attributes:
        transduction_: A label for each row of the fit: the given one, else the predicted one.

    >>> from jaxssl import Poisson
    >>> Poisson(n_neighbors=2).fit([[0], [1], [8], [9]], [0, -1, -1, 1]).transduction_
    array([0, 0, 1, 1])
    """

    method = fit_poisson
    has_probabilities = False
    leak: NonNegative = 0.01


class _Network(_IterativeClassifier, MetricGraphClassifier):
    # A network has no Laplacian, and a ClassVar is not a setting.
    normalize_laplacian: ClassVar[bool]  # type: ignore[misc]
    laplacian_power: ClassVar[int]  # type: ignore[misc]
    weighting: Weighting = "binary"
    weight_decay: NonNegative = 5e-4
    n_steps: Count = 200
    random_state: Seed = 0


class GCN(_Network):
    """The graph convolutional network (Kipf and Welling 2017), with the paper's settings.

    It trains softmax(Â relu(ÂXW₀) W₁) on your graph, or else on a neighbor graph. The model keeps the rows
    of the fit, and answers a new row from the nearest of them.

    Attributes:
        transduction_: A label for each row of the fit: the given one, else the predicted one.

    >>> from jaxssl import GCN
    >>> GCN(n_neighbors=1).fit([[0], [1], [8], [9]], [0, -1, -1, 1]).transduction_
    array([0, 0, 1, 1])
    """

    method = fit_gcn
    n_hidden: Count = 16
    dropout: BelowOne = 0.5
    learning_rate: Positive = 0.01


class GAT(_Network):
    """The graph attention network (Veličković et al. 2018), with the paper's settings but no early stopping.

    Each row weighs its neighbors by a learned attention, on your graph or else on a neighbor graph. The model
    keeps the rows of the fit, and answers a new row from the nearest of them.

    Attributes:
        transduction_: A label for each row of the fit: the given one, else the predicted one.

    >>> from jaxssl import GAT
    >>> GAT(n_neighbors=1).fit([[0], [1], [8], [9]], [0, -1, -1, 1]).transduction_
    array([0, 0, 1, 1])
    """

    method = fit_gat
    n_hidden: Count = 8
    n_heads: Count = 8
    dropout: BelowOne = 0.6
    learning_rate: Positive = 0.005


class LDS(_IterativeClassifier):
    """Low-density separation (Chapelle and Zien 2005): a transductive SVM on distances that grow across gaps.

    It embeds the rows by their ρ-path distances over a neighbor graph. Like `TSVM`, it takes the labels'
    class shares for those of the unlabeled rows.

    Attributes:
        transduction_: A label for each row of the fit: the given one, else the predicted one.

    >>> from jaxssl import LDS
    >>> LDS().fit([[0], [1], [8], [9]], [0, -1, -1, 1]).transduction_
    array([0, 0, 1, 1])
    """

    method = fit_lds
    has_probabilities = False
    C: Positive = 1.0
    unlabeled_weight: NonNegative = 1.0
    rho: Positive = 8.0
    n_landmarks: Count = 500
    n_components: Count = 100
    n_neighbors: Count = 10
    neighbor_search: NeighborSearch = "auto"
