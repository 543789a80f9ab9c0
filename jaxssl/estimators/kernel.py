"""SS-ELM's kernel rivals: LapRLS, LapSVM and TSVM."""

from jaxssl.estimators.kinds import Classifier, MetricGraphClassifier
from jaxssl.estimators.least_squares import GraphLeastSquares, LeastSquaresClassifier
from jaxssl.estimators.settings import Count, NonNegative, Positive
from jaxssl.features.scaling import Standardize
from jaxssl.methods.laprls import fit_laprls
from jaxssl.methods.lapsvm import fit_lapsvm
from jaxssl.methods.tsvm import fit_tsvm


class _KernelClassifier(Classifier):
    takes_sparse = True
    kernel_width: Positive = 1.0
    n_landmarks: Count = 1000
    standardize: Standardize = "auto"


class LapRLS(LeastSquaresClassifier, _KernelClassifier, GraphLeastSquares, MetricGraphClassifier):
    """Laplacian regularized least squares (Belkin, Niyogi and Sindhwani 2006), with an RBF kernel.

    It minimizes ½‖f‖² + (C/2) Σ w_i ‖y_i − f(x_i)‖² + (lam/2) fᵀLᵖf, where the weights w give each class
    the same total, as in SS-ELM. A fit costs O(nm²) for m landmarks, and the neighbor search.

    Attributes:
        transduction_: A label for each row of the fit: the given one, else the predicted one.

    >>> from jaxssl import LapRLS
    >>> LapRLS(n_neighbors=1).fit([[0], [1], [8], [9]], [0, -1, -1, 1]).transduction_
    array([0, 0, 1, 1])
    """

    method = fit_laprls
    C: Positive = 1e5
    lam: NonNegative = 1e3


class LapSVM(_KernelClassifier, MetricGraphClassifier):
    """The Laplacian SVM (Belkin, Niyogi and Sindhwani 2006), each class against the rest.

    It is `LapRLS`, with the same settings, but with the loss [1 − y·f(x)]₊² for y = ±1. The paper's hinge is
    not squared, and has a bias. Beyond LapRLS, it costs O(l·min(l, m)²) for each class and Newton step.

    Attributes:
        transduction_: A label for each row of the fit: the given one, else the predicted one.

    >>> from jaxssl import LapSVM
    >>> LapSVM(n_neighbors=1).fit([[0], [1], [8], [9]], [0, -1, -1, 1]).transduction_
    array([0, 0, 1, 1])
    """

    method = fit_lapsvm
    has_probabilities = False
    least_label_capacity = 32
    C: Positive = 1e5
    lam: NonNegative = 1e3


class TSVM(_KernelClassifier):
    """The transductive SVM, by gradient (Chapelle and Zien 2005), each class against the rest.

    It finds a local minimum of ½‖f‖² + C Σ_labeled [1 − yf]₊² + C* Σ_unlabeled exp(−3f²), and takes the
    labels' class shares for those of the unlabeled rows. Each step costs O(nm) for each class.

    Attributes:
        transduction_: A label for each row of the fit: the given one, else the predicted one.

    >>> from jaxssl import TSVM
    >>> TSVM().fit([[0], [1], [8], [9]], [0, -1, -1, 1]).transduction_
    array([0, 0, 1, 1])
    """

    method = fit_tsvm
    has_probabilities = False
    one_by_one = True
    least_label_capacity = 64
    n_landmarks: Count = 500
    C: Positive = 3.0
    unlabeled_weight: NonNegative = 1.0
