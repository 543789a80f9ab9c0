"""RS3ML's rivals: LMNN, SDA, LRML, S3ML, Kernel-A and Kernel-β. docs/metrics.md says what we chose."""

from typing import Annotated

from jaxssl.estimators.kinds import Embedder
from jaxssl.estimators.metric import HingeLearner, MetricLearner
from jaxssl.estimators.settings import Count, NeighborSearch, NonNegative, Positive, Rule
from jaxssl.graphs.laplacian import Weighting
from jaxssl.methods.metric import kernel_a, kernel_beta, lmnn, lrml, s3ml, sda

BelowOne = Annotated[float, Rule(float, lambda x: 0 <= x < 1, "a number from 0 to below 1")]


class LMNN(HingeLearner):
    """Large margin nearest neighbor (Weinberger and Saul 2009). Unlabeled rows only help to standardize.

    Minimizes μ Σ D_ij + (1 − μ) Σ [1 + D_ij − D_ik]₊ over M ⪰ 0, where j runs over the target neighbors of i
    and k over the rows of other classes. `objective_` is this divided by (1 − μ) times the triplets' number.

    Args:
        n_neighbors: Each row's targets are its this many nearest classmates, before learning.
        mu: The weight μ of the pull on the targets.
        ridge: Adds ridge·tr M, in standardized columns, to each pulled D_ij. Zero gives the paper's
            objective, whose optimum overfits badly unless labels far outnumber columns.

    The other settings and the attributes are those of `RS3ML`.

    >>> LMNN().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1]).converged_
    True
    """

    method = lmnn.LMNN
    n_neighbors: Count = 3
    mu: BelowOne = 0.5
    ridge: NonNegative = 0.3


class _GraphMetricLearner(MetricLearner):
    weighting: Weighting = "binary"
    neighbor_search: NeighborSearch = "auto"


class SDA(_GraphMetricLearner):
    """Semi-supervised discriminant analysis (Cai, He and Han 2007); see `solve_sda`.

    Args:
        alpha: The ridge.
        beta: The weight of the graph, whose settings are those of `SSELMClassifier`.

    >>> SDA().fit_transform([[0, 0, 1], [0, 1, 0], [1, 0, 0], [1, 1, 1]], [0, -1, 1, -1]).shape
    (4, 2)
    """

    method = sda.SDA
    alpha: Positive = 0.1
    beta: NonNegative = 0.1
    n_neighbors: Count = 5
    normalize_laplacian: bool = False


class LRML(_GraphMetricLearner):
    """Laplacian regularized metric learning (Hoi, Liu and Chang 2008; a reconstruction); see `solve_lrml`.

    Args:
        gamma_similar, gamma_dissimilar: The weights, beside the graph's, of labeled pairs of each kind.
        ridge: The larger, the nearer M is to a multiple of I.

    >>> LRML().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, -1]).get_mahalanobis_matrix().shape
    (2, 2)
    """

    method = lrml.LRML
    gamma_similar: NonNegative = 1.0
    gamma_dissimilar: NonNegative = 0.1
    ridge: Positive = 0.3
    n_neighbors: Count = 6
    normalize_laplacian: bool = True


class S3ML(MetricLearner):
    """Semi-supervised sparse metric learning (Liu et al. 2010; a reconstruction); see `solve_s3ml`.

    It needs n×n arrays, and refuses a table for which they would not fit.

    Args:
        beta: The weight of the propagated pairs, beside the prior M = I.
        rho: The weight of the L1 penalty.
        alpha: The share of a pair's affinity that spreads to its `n_neighbors` neighbors.
        theta: Affinities smaller than this are set to zero.

    >>> S3ML().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, -1]).get_mahalanobis_matrix().shape
    (2, 2)
    """

    method = s3ml.S3ML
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
    standardize: bool = True


class KernelBeta(_KernelMetricLearner):
    """Kernel-β (Yeung and Chang 2007; a reconstruction); see `solve_kernel_beta`.

    Args:
        n_components: How many of the RBF kernel's leading eigenvectors to weigh.

    The kernel's settings are those of `LapRLS`. New rows are placed by the Nyström extension.

    >>> KernelBeta(n_components=2).fit([[0], [1], [8], [9]], [0, 0, 1, -1]).transform([[5]]).shape
    (1, 2)
    """

    method = kernel_beta.KERNEL_BETA
    kernel_width: Positive = 1.0


class KernelA(_KernelMetricLearner):
    """Kernel-A (Yeung and Chang 2007; a reconstruction); see `solve_kernel_a`.

    Args:
        rho: The weight of keeping each row's distances to its `n_neighbors` neighbors.
        n_steps: The steps of iterative majorization.

    The other settings are those of `KernelBeta`.

    >>> KernelA(n_components=2).fit([[0], [1], [8], [9]], [0, 0, 1, -1]).transform([[5]]).shape
    (1, 2)
    """

    method = kernel_a.KERNEL_A
    rho: Positive = 10.0
    n_steps: Count = 30
    n_neighbors: Count = 6
    neighbor_search: NeighborSearch = "auto"
