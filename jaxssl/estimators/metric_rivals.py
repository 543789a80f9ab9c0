"""RS3ML's rivals: LMNN, SDA, LRML, S3ML, Kernel-A and Kernel-β. docs/metrics.md says what we chose."""

from jaxssl.estimators.kinds import Embedder
from jaxssl.estimators.metric import HingeLearner, MetricLearner, PairLearner
from jaxssl.estimators.settings import BelowOne, Count, NonNegative, Positive
from jaxssl.features.scaling import Standardize
from jaxssl.graphs.laplacian import Weighting
from jaxssl.graphs.neighbors import NeighborSearch
from jaxssl.methods.kernel_metrics import fit_kernel_a, fit_kernel_beta
from jaxssl.methods.lmnn import fit_lmnn
from jaxssl.methods.lrml import fit_lrml
from jaxssl.methods.s3ml import fit_s3ml
from jaxssl.methods.sda import fit_sda


class LMNN(HingeLearner):
    """Large margin nearest neighbor (Weinberger and Saul 2009). Unlabeled rows only help to standardize.

    Minimizes μ Σ D_ij + (1 − μ) Σ [1 + D_ij − D_ik]₊ over M ⪰ 0, where j runs over the target neighbors of i
    and k over the rows of other classes. `objective_` is this divided by (1 − μ) times the triplets' number.

    Attributes:
        components_: A root of M, which `get_mahalanobis_matrix()` returns.
        objective_, lower_bound_, converged_, objective_history_, n_iter_: As for `RS3ML`.

    >>> from jaxssl import LMNN
    >>> LMNN().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1]).converged_
    True
    """

    method = fit_lmnn
    n_neighbors: Count = 3
    mu: BelowOne = 0.5
    ridge: NonNegative = 0.3


class _GraphMetricLearner(MetricLearner):
    weighting: Weighting = "binary"
    neighbor_search: NeighborSearch = "auto"


class SDA(_GraphMetricLearner):
    """Semi-supervised discriminant analysis (Cai, He and Han 2007); see `fit_sda`.

    Attributes:
        components_: A root of M, which `get_mahalanobis_matrix()` returns.

    >>> from jaxssl import SDA
    >>> SDA().fit_transform([[0, 0, 1], [0, 1, 0], [1, 0, 0], [1, 1, 1]], [0, -1, 1, -1]).shape
    (4, 2)
    """

    method = fit_sda
    alpha: Positive = 0.1
    beta: NonNegative = 0.1
    n_neighbors: Count = 5
    normalize_laplacian: bool = False


class LRML(_GraphMetricLearner, PairLearner):
    """Laplacian regularized metric learning (Hoi, Liu and Chang 2008; a reconstruction); see `fit_lrml`.

    Attributes:
        components_: A root of M, which `get_mahalanobis_matrix()` returns.

    >>> from jaxssl import LRML
    >>> LRML().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, -1]).get_mahalanobis_matrix().shape
    (2, 2)
    """

    method = fit_lrml
    gamma_similar: NonNegative = 1.0
    gamma_dissimilar: NonNegative = 0.1
    ridge: Positive = 0.3
    n_neighbors: Count = 6
    normalize_laplacian: bool = True


class S3ML(PairLearner):
    """Semi-supervised sparse metric learning (Liu et al. 2010; a reconstruction); see `fit_s3ml`.

    It needs n×n arrays, and refuses a table for which they would not fit.

    Attributes:
        components_: A root of M, which `get_mahalanobis_matrix()` returns.

    >>> from jaxssl import S3ML
    >>> S3ML().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, -1]).get_mahalanobis_matrix().shape
    (2, 2)
    """

    method = fit_s3ml
    one_by_one = True
    beta: NonNegative = 10.0
    rho: NonNegative = 0.1
    alpha: BelowOne = 0.5
    theta: NonNegative = 0.01
    n_neighbors: Count = 6


class _KernelMetricLearner(Embedder):
    least_label_capacity = MetricLearner.least_label_capacity
    n_components: Count = 10
    kernel_width: Positive = 3.0
    n_landmarks: Count = 1000
    standardize: Standardize = "auto"


class KernelBeta(_KernelMetricLearner):
    """Kernel-β (Yeung and Chang 2007; a reconstruction); see `fit_kernel_beta`.

    New rows are placed by the Nyström extension.

    >>> from jaxssl import KernelBeta
    >>> KernelBeta(n_components=2).fit([[0], [1], [8], [9]], [0, 0, 1, -1]).transform([[5]]).shape
    (1, 2)
    """

    method = fit_kernel_beta
    kernel_width: Positive = 1.0


class KernelA(_KernelMetricLearner):
    """Kernel-A (Yeung and Chang 2007; a reconstruction); see `fit_kernel_a`.

    New rows are placed by the Nyström extension.

    >>> from jaxssl import KernelA
    >>> KernelA(n_components=2).fit([[0], [1], [8], [9]], [0, 0, 1, -1]).transform([[5]]).shape
    (1, 2)
    """

    method = fit_kernel_a
    rho: Positive = 10.0
    n_steps: Count = 30
    n_neighbors: Count = 6
    neighbor_search: NeighborSearch = "auto"
