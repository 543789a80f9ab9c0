"""SS-ELM's kernel rivals: LapRLS, LapSVM and TSVM."""

import sys

from jaxssl.estimators.kinds import Classifier
from jaxssl.estimators.settings import Count, NonNegative, Positive
from jaxssl.estimators.shared import GraphEstimator
from jaxssl.methods.elm.laprls import LAPRLS
from jaxssl.methods.elm.lapsvm import LAPSVM
from jaxssl.methods.elm.tsvm import TSVM as TSVM_METHOD


class _KernelClassifier(Classifier):
    kernel_width: Positive = 1.0
    n_landmarks: Count = 1000
    standardize: bool = True


class LapRLS(_KernelClassifier, GraphEstimator):
    """Laplacian regularized least squares (Belkin, Niyogi and Sindhwani 2006), with an RBF kernel.

    It minimizes ½‖f‖² + (C/2) Σ w_i ‖y_i − f(x_i)‖² + (lam/2) fᵀLᵖf, where the weights w give each class
    the same total, as in SS-ELM. A fit costs O(nm²) for m landmarks, and the neighbor search.

    Args:
        kernel_width: The s of exp(−‖x − x'‖²/s²), in units of the rows' RMS distance from their mean.
        n_landmarks: With more rows than this, a Nyström approximation on this many replaces the kernel.

    The other settings are those of `SSELMClassifier`.

    >>> LapRLS(n_neighbors=1).fit([[0], [1], [8], [9]], [0, -1, -1, 1]).transduction_
    array([0, 0, 1, 1])
    """

    method = LAPRLS
    least_label_capacity = sys.maxsize
    C: Positive = 1e5
    lam: NonNegative = 1e3


class LapSVM(_KernelClassifier, GraphEstimator):
    """The Laplacian SVM (Belkin, Niyogi and Sindhwani 2006), each class against the rest.

    It is `LapRLS`, with the same settings, but with the loss [1 − y·f(x)]₊² for y = ±1. The paper's hinge is
    not squared, and has a bias. Beyond LapRLS, it costs O(l·min(l, m)²) for each class and Newton step.

    >>> LapSVM(n_neighbors=1).fit([[0], [1], [8], [9]], [0, -1, -1, 1]).transduction_
    array([0, 0, 1, 1])
    """

    method = LAPSVM
    C: Positive = 1e5
    lam: NonNegative = 1e3


class TSVM(_KernelClassifier):
    """The transductive SVM, by gradient (Chapelle and Zien 2005), each class against the rest.

    It finds a local minimum of ½‖f‖² + C Σ_labeled [1 − yf]₊² + C* Σ_unlabeled exp(−3f²), and takes the
    labels' class shares for those of the unlabeled rows. Each step costs O(nm) for each class.

    Args:
        unlabeled_weight: The final C*, as a multiple of C. C* starts at a hundredth of that.

    The kernel's settings are those of `LapRLS`.

    >>> TSVM().fit([[0], [1], [8], [9]], [0, -1, -1, 1]).transduction_
    array([0, 0, 1, 1])
    """

    method = TSVM_METHOD
    n_landmarks: Count = 500
    C: Positive = 3.0
    unlabeled_weight: NonNegative = 1.0
