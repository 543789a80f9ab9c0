import jax
import numpy as np
import pytest
import scipy.sparse
from sklearn.neighbors import NearestNeighbors

import jaxssl
from jaxssl.graphs.approximate import is_approximate
from tests import reference

pytestmark = pytest.mark.usefixtures("x64")
search = jax.jit(jaxssl.nearest_neighbors, static_argnums=1)


def approximate_neighbors(X, k):
    return jax.tree.map(np.asarray, jaxssl.nearest_neighbors(X, k, neighbor_search="approximate"))


def scikit_neighbors(X, k):
    return NearestNeighbors(n_neighbors=k, algorithm="kd_tree").fit(X).kneighbors()


def tables(n):
    random = np.random.default_rng(n)
    plain = random.normal(size=(n, 5))
    yield "plain", plain
    yield "far from the origin", 1e6 + plain
    yield "tight clusters that float32 can't resolve", 1e-2 * plain + 100 * random.integers(3, size=(n, 1))
    yield "duplicates", plain[random.integers(n // 8, size=n)]
    yield "a lattice, full of ties", random.integers(6, size=(n, 5)).astype(float)


@pytest.mark.parametrize("n", [100, 2500, 6100])
def test_neighbors_are_exact_by_every_route(n):
    for name, X in tables(n):
        indices, distances = search(X, 5)
        np.testing.assert_allclose(distances, scikit_neighbors(X, 5)[0], rtol=1e-5, atol=1e-12, err_msg=name)
        np.testing.assert_allclose(np.linalg.norm(X[:, None] - X[indices], axis=2), distances, err_msg=name)
        assert (indices != np.arange(n)[:, None]).all(), name
        assert (np.diff(np.sort(indices, 1)) > 0).all(), name


def test_ties_do_not_depend_on_order_origin_or_scale():
    random = np.random.default_rng(0)
    X, order = np.argwhere(np.ones((5, 5, 2, 2, 1))).astype(float), random.permutation(100)
    moved = order[search(0.37 * X[order] + 11, 5).indices]
    np.testing.assert_array_equal(np.sort(moved), np.sort(search(X, 5).indices[order]))


def test_sparse_rows_have_the_same_neighbors():
    X = scipy.sparse.random_array((100, 5), density=0.7, format="csr", rng=0)
    sparse = search(jaxssl.SparseMatrix.from_scipy(X), 5)
    np.testing.assert_allclose(sparse.distances, search(X.toarray(), 5).distances, atol=1e-7)


def test_no_array_of_all_pairs():
    X = jax.ShapeDtypeStruct((200_000, 20), np.float64)
    assert search.lower(X, 10).compile().memory_analysis().temp_size_in_bytes < 1e9


@pytest.mark.parametrize("d", [3, 200])
def test_approximate_neighbors_find_most_true_ones_in_any_row_order(d):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 3)) @ random.normal(size=(3, d)) + 0.05 * random.normal(size=(3000, d))
    found, true = approximate_neighbors(X, 5), NearestNeighbors(n_neighbors=5).fit(X).kneighbors()[1]
    assert (found.indices[:, :, None] == true[:, None]).any(2).mean() > 0.95
    np.testing.assert_allclose(found.distances, np.linalg.norm(X[:, None] - X[found.indices], axis=2), 1e-4)
    np.testing.assert_array_equal(2999 - approximate_neighbors(X[::-1], 5).indices[::-1], found.indices)


def test_search_turns_approximate_with_size_unless_told_otherwise():
    small, large = jax.ShapeDtypeStruct((5000, 784), float), jax.ShapeDtypeStruct((70_000, 784), float)
    assert [is_approximate(X, 10, "auto") for X in (small, large)] == [False, True]
    assert is_approximate(small, 10, "approximate") and not is_approximate(large, 10, "exact")


@pytest.mark.parametrize(
    ("n", "weighting", "normalize", "power"),
    [(40, "binary", False, 2), (40, "heat", True, 1), (600, "local", True, 3)],
)
def test_laplacian_products_match_the_dense_matrix(n, weighting, normalize, power):
    X, _ = reference.blobs(n)

    @jax.jit
    def build(X):
        graph = jaxssl.neighbor_graph(jaxssl.nearest_neighbors(X, 4), weighting=weighting)
        laplacian = jaxssl.graph_laplacian(graph, normalize_laplacian=normalize)
        return graph, jaxssl.apply_laplacian(laplacian, np.eye(n), power=power)

    graph, L = build(X)
    W = reference.affinity(X, 4, weighting)
    np.testing.assert_allclose(reference.dense(graph), W, atol=1e-12)
    np.testing.assert_allclose(L, reference.laplacian(W, normalize, power), atol=1e-10)


@pytest.mark.parametrize("k", [1, 9])
def test_laplacian_is_psd_and_cuts_no_row_off(k):
    def build(X):
        graph = jaxssl.neighbor_graph(jaxssl.nearest_neighbors(X, k), weighting="heat")
        return jaxssl.apply_laplacian(jaxssl.graph_laplacian(graph, normalize_laplacian=False), np.eye(4))

    given = [[[0.0], [1], [2], [10]], [[0.0], [0], [0], [0]], [[0.0], [1e-9], [2e-9], [1e9]]]
    L = np.asarray(
        jax.jit(jax.vmap(build))(np.append(given, np.random.default_rng(0).normal(size=(20, 4, 1)), 0))
    )
    np.testing.assert_array_equal(L, L.swapaxes(1, 2))
    assert np.linalg.eigvalsh(L).min() > -1e-12
    assert (np.diagonal(L, axis1=1, axis2=2) > 0).all()
    assert k == 1 or (L != 0).all()


def test_gradients_pass_through_the_users_graph():
    heads, tails, weights = np.array([0, 1, 0]), np.array([1, 2, 3]), np.array([1.0, 0.5, 2.0])
    F = np.random.default_rng(0).normal(size=(4, 2))

    def roughness(weights, F):
        graph = jaxssl.edge_graph(heads, tails, weights, 4)
        return (F * jaxssl.apply_laplacian(jaxssl.graph_laplacian(graph, normalize_laplacian=False), F)).sum()

    by_weights, by_F = jax.jit(jax.grad(roughness, (0, 1)))(weights, F)
    W = scipy.sparse.coo_array((weights, (heads, tails)), (4, 4)).toarray()
    np.testing.assert_allclose(by_weights, ((F[heads] - F[tails]) ** 2).sum(1))
    np.testing.assert_allclose(by_F, 2 * reference.laplacian(W + W.T, normalize=False) @ F)


def test_psd_projection_is_idempotent_and_nearest():
    A = np.random.default_rng(0).normal(size=(20, 5, 5))
    A = A + A.swapaxes(1, 2)
    project = jax.jit(jax.vmap(jaxssl.project_psd))
    P = project(A)
    np.testing.assert_allclose(project(P), P, atol=1e-12)
    # P is the projection exactly when P and P − A are both PSD and orthogonal.
    assert min(np.linalg.eigvalsh(P).min(), np.linalg.eigvalsh(P - A).min()) > -1e-12
    np.testing.assert_allclose((P * (P - A)).sum((1, 2)), 0, atol=1e-11)


def test_the_long_blocks_of_an_accelerator_give_the_same_product(x64, monkeypatch):
    monkeypatch.setattr("jaxssl.numerics.blocks.on_accelerator", lambda: True)
    monkeypatch.setattr("jaxssl.numerics.blocks.BLOCK_ELEMENTS", 500)
    W, F = (
        scipy.sparse.random_array((1501, 1501), density=0.005, rng=0),
        np.cos(np.arange(4503.0)).reshape(-1, 3),
    )
    L = jaxssl.graph_laplacian(jaxssl.SparseMatrix.from_scipy(W + W.T), normalize_laplacian=False)
    np.testing.assert_allclose(
        jaxssl.apply_laplacian(L, F), scipy.sparse.csgraph.laplacian(W + W.T) @ F, atol=1e-9
    )


def test_distances_from_an_approximate_search_have_the_exact_ones_gradient(x64):
    X = np.random.default_rng(0).normal(size=(900, 2))

    def gradient(search):
        return jax.grad(lambda X: jaxssl.nearest_neighbors(X, 3, neighbor_search=search).distances.sum())(X)

    np.testing.assert_allclose(gradient("approximate"), gradient("exact"), atol=1e-9)
