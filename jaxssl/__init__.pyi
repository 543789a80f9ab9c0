# Every public name. Editors and type checkers read this file, and so does `__init__.py`.
from . import datasets as datasets, plots as plots
from .cache import use_cache as use_cache
from .estimators.auto import AutoClassifier as AutoClassifier
from .estimators.auto_regressor import AutoRegressor as AutoRegressor
from .estimators.elm import ELMClassifier as ELMClassifier, ELMRegressor as ELMRegressor
from .estimators.encoder import TableEncoder as TableEncoder
from .estimators.graph_rivals import GAT as GAT, GCN as GCN, LDS as LDS, Poisson as Poisson
from .estimators.inputs import UnreachedRowsWarning as UnreachedRowsWarning
from .estimators.kernel import TSVM as TSVM, LapRLS as LapRLS, LapSVM as LapSVM
from .estimators.kinds import Classifier as Classifier, Embedder as Embedder, Regressor as Regressor
from .estimators.metric import RS3ML as RS3ML
from .estimators.metric_rivals import (
    LMNN as LMNN,
    LRML as LRML,
    S3ML as S3ML,
    SDA as SDA,
    KernelA as KernelA,
    KernelBeta as KernelBeta,
)
from .estimators.sselm import (
    USELM as USELM,
    SSELMClassifier as SSELMClassifier,
    SSELMRegressor as SSELMRegressor,
)
from .features.hidden import (
    HiddenLayer as HiddenLayer,
    LazyFeatures as LazyFeatures,
    hidden_features as hidden_features,
    random_layer as random_layer,
)
from .features.kernels import (
    KernelMap as KernelMap,
    fit_kernel_map as fit_kernel_map,
    kernel_features as kernel_features,
    rbf_kernel as rbf_kernel,
)
from .features.labels import Labels as Labels, class_labels as class_labels, real_labels as real_labels
from .features.pairs import Pairs as Pairs
from .features.scaling import Scaler as Scaler, fit_scaler as fit_scaler, scale as scale
from .files.archive import load as load, save as save
from .files.errors import FileFormatError as FileFormatError
from .files.results import load_sweep as load_sweep, save_sweep as save_sweep
from .graphs.laplacian import (
    Laplacian as Laplacian,
    apply_laplacian as apply_laplacian,
    edge_graph as edge_graph,
    graph_laplacian as graph_laplacian,
    neighbor_graph as neighbor_graph,
)
from .graphs.neighbors import Neighbors as Neighbors, nearest_neighbors as nearest_neighbors
from .graphs.propagation import propagate as propagate
from .graphs.scatter import neighbor_scatter as neighbor_scatter
from .methods.auto.fit import fit_auto as fit_auto
from .methods.auto_regressor.regressor import fit_auto_regressor as fit_auto_regressor
from .methods.elm import fit_elm as fit_elm, solve_elm as solve_elm
from .methods.gat import fit_gat as fit_gat
from .methods.gcn import fit_gcn as fit_gcn
from .methods.kernel_metrics import fit_kernel_a as fit_kernel_a, fit_kernel_beta as fit_kernel_beta
from .methods.laprls import fit_laprls as fit_laprls
from .methods.lapsvm import fit_lapsvm as fit_lapsvm, solve_lapsvm as solve_lapsvm
from .methods.lds import PathMachine as PathMachine, fit_lds as fit_lds
from .methods.lmnn import fit_lmnn as fit_lmnn
from .methods.lrml import fit_lrml as fit_lrml
from .methods.models import ELMModel as ELMModel, KernelMachine as KernelMachine, LinearMetric as LinearMetric
from .methods.poisson import fit_poisson as fit_poisson
from .methods.rs3ml import (
    fit_rs3ml as fit_rs3ml,
    rs3ml_objective as rs3ml_objective,
    solve_rs3ml as solve_rs3ml,
)
from .methods.s3ml import fit_s3ml as fit_s3ml
from .methods.sda import fit_sda as fit_sda
from .methods.sselm import fit_sselm as fit_sselm, solve_sselm as solve_sselm
from .methods.stored import StoredScores as StoredScores
from .methods.tsvm import fit_tsvm as fit_tsvm, solve_tsvm as solve_tsvm
from .methods.uselm import fit_uselm as fit_uselm, solve_uselm as solve_uselm
from .numerics.linalg import project_psd as project_psd
from .numerics.sparse import SparseMatrix as SparseMatrix
from .numerics.status import Status as Status
from .solvers.calibration import calibrate as calibrate
from .solvers.certified import solve_hinge as solve_hinge
from .solvers.hinge import HingeProblem as HingeProblem, MetricSolution as MetricSolution
from .solvers.path import (
    RidgePath as RidgePath,
    Spectrum as Spectrum,
    factorize as factorize,
    leave_one_out as leave_one_out,
    path_solution as path_solution,
    ridge_path as ridge_path,
)
from .solvers.psd import Descent as Descent, minimize_psd as minimize_psd
from .solvers.ridge import Solution as Solution
from .solvers.triplets import (
    Triplets as Triplets,
    label_triplets as label_triplets,
    listed_triplets as listed_triplets,
    triplet_loss as triplet_loss,
)
from .sweeps.comparison import collect_errors as collect_errors, comparison_table as comparison_table
from .sweeps.mapping import grid_map as grid_map
from .sweeps.selection import best_settings as best_settings, select_best as select_best
from .sweeps.splits import (
    LabeledKFold as LabeledKFold,
    Splits as Splits,
    few_label_splits as few_label_splits,
)
from .sweeps.sweep import sweep as sweep

__version__: str
