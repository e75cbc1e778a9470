"""MiniBatchKMeans against scikit-learn and brute force."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import MiniBatchKMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import onepass as op


def placed(centres):
    """A model that has exactly these centres."""
    return op.MiniBatchKMeans(len(centres), init=centres).partial_fit(centres[:0])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("width", "clusters"), [(3, 5), (37, 20), (70, 45)])
def test_the_same_start_and_batches_match_scikit_learn(container, width, clusters):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, width)) * (rng.random((1500, width)) < 0.6)
    weights = rng.choice([0.0, 0.5, 3.0], len(X))
    settings = {"init": rng.normal(size=(clusters, width)), "reassignment_ratio": 0}
    ours, theirs = op.MiniBatchKMeans(clusters, **settings), MiniBatchKMeans(clusters, **settings)
    for rows in np.split(np.arange(len(X)), [400, 405, 430, 900]):
        for model in (ours, theirs):
            model.partial_fit(container(X[rows]), sample_weight=weights[rows])
        assert_array_equal(ours.labels_, theirs.labels_)
        assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-10)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert_allclose(ours.transform(container(X)), theirs.transform(container(X)), atol=1e-6)
    assert ours.score(X, sample_weight=weights) == pytest.approx(
        theirs.score(X, sample_weight=weights)
    )
    assert ours.n_steps_ == theirs.n_steps_


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_random_start_reaches_the_inertia_of_scikit_learn(init):
    X, _ = make_blobs(4000, 10, centers=30, cluster_std=4.0, random_state=0)

    def inertia(kind):
        models = (kind(12, init=init, batch_size=256, random_state=seed) for seed in range(10))
        return np.mean([model.fit(X).inertia_ for model in models])

    assert inertia(op.MiniBatchKMeans) < 1.02 * inertia(MiniBatchKMeans)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-25, 0), (1e25, 0), (1, 1e9)])
def test_the_nearest_centre_is_exact(scale, offset):
    rng = np.random.default_rng(1)
    centres = rng.normal(size=(40, 13))
    # Rows all but on the border of two centres, which single precision cannot tell apart.
    first, second = centres[rng.integers(40, size=(2, 600))]
    X = (first + second) / 2 + 1e-6 * rng.normal(size=(600, 13))
    X[::50] *= 1e3
    X, centres = X * scale + offset, centres * scale + offset
    distances, model = cdist(X, centres), placed(centres)
    assert_allclose(distances[np.arange(600), model.predict(X)], distances.min(axis=1), rtol=1e-14)
    assert_allclose(model.transform(X), distances, rtol=1e-6)
    assert_array_equal([model.predict_one(x) for x in X], model.predict(X))


@pytest.mark.parametrize(("width", "clusters"), [(8, 1), (9, 16), (50, 33), (300, 100), (4100, 9)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_any_number_of_rows_finds_its_nearest_centres(width, clusters, dtype):
    rng = np.random.default_rng(5)
    centres, X = rng.normal(size=(clusters, width)), rng.normal(size=(103, width)).astype(dtype)
    X[4] *= 1e25
    model, expected = placed(centres), cdist(X, centres).argmin(axis=1)
    for rows in (6, 7, 9, 17, 49, 103):
        assert_array_equal(model.predict(X[:rows]), expected[:rows])


def test_the_score_needs_no_table_of_all_distances():
    rng = np.random.default_rng(6)
    model, X = placed(rng.normal(size=(1000, 8))), rng.normal(size=(2000, 8))
    tracemalloc.start()
    score, peak = model.score(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score == pytest.approx(-cdist(X, model.cluster_centers_, "sqeuclidean").min(1).sum())
    assert peak < X.nbytes


def test_rows_far_beyond_the_centres_and_ties():
    model = placed(np.array([[1e-20, 0], [-1e-20, 0], [1e-20, 0]]))
    assert (
        model.predict(np.array([[1e29, 0], [1e-20, 0], [-1e-19, 0]] * 4)).tolist() == [0, 0, 1] * 4
    )


def test_one_row_is_a_batch_of_one():
    X = np.random.default_rng(2).normal(size=(200, 4))
    batches, events, stream = (op.MiniBatchKMeans(5, init=X[:5] + 1) for _ in range(3))
    for x in X:
        batches.partial_fit(x[None])
        events.learn_one(x)
    stream.progressive(X)
    for model in (events, stream):
        assert_allclose(model.cluster_centers_, batches.cluster_centers_, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_a_stream_finds_clusters_that_its_first_rows_missed(seed):
    X, truth = make_blobs(5000, 8, centers=6, cluster_std=0.7, random_state=seed)
    X[:20] = X[truth == 0][:20]
    found = op.MiniBatchKMeans(6).progressive(X)
    assert adjusted_rand_score(truth[1000:], found[1000:]) > 0.99


@pytest.mark.parametrize("seed", range(5))
def test_unsettled_z_scores_strand_no_centre(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, 2, 3000) * (np.arange(3000) > 25)
    log = [{"a": a, "b": b} for a, b in 10 * truth[:, None] + rng.normal(size=(3000, 2))]
    model = op.replay(log, op.MiniBatchKMeans(2)).model
    assert adjusted_rand_score(truth, model.predict(log)) > 0.99


def test_an_idle_centre_is_reassigned():
    X = np.random.default_rng(3).normal(size=(300, 2))
    model = op.MiniBatchKMeans(3, init=[[0, 1], [0, -1], [500, 500]]).partial_fit(X)
    assert (model.cluster_centers_[2] == X).all(axis=1).any()


def test_fit_ignores_rows_without_weight_and_stops_at_the_tolerance():
    X, truth = make_blobs(6000, 2, centers=[[0, 0], [9, 9], [900, 0]], random_state=0)
    model = op.MiniBatchKMeans(2, random_state=0).fit(X, sample_weight=truth < 2)
    assert_allclose(np.sort(model.cluster_centers_, axis=0), [[0, 0], [9, 9]], atol=0.15)
    settings = {"max_no_improvement": None, "max_iter": 10, "random_state": 0}
    assert op.MiniBatchKMeans(3, **settings).fit(X).n_iter_ == 10
    assert op.MiniBatchKMeans(3, tol=1e-3, **settings).fit(X).n_iter_ == 1


def test_a_callable_start():
    X = np.random.default_rng(4).normal(size=(50, 3))
    called = op.MiniBatchKMeans(4, init=lambda X, k, random_state: X[:k]).partial_fit(X)
    given = op.MiniBatchKMeans(4, init=X[:4]).partial_fit(X)
    assert_array_equal(called.cluster_centers_, given.cluster_centers_)


def test_threads_do_not_change_a_large_batch(set_threads):
    X, found = np.random.default_rng(5).normal(size=(20_000, 40)), []
    for threads in (1, 3):
        set_threads(threads)
        model = op.MiniBatchKMeans(40, random_state=0).partial_fit(X)
        found.append((model.inertia_, model.cluster_centers_.tobytes()))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 11}, "n_samples=10 should be >= n_clusters=11"),
        ({"n_clusters": 0}, "n_clusters must be in the range"),
        ({"init": "best"}, "init: expected 'k-means"),
        ({"init": np.zeros((8, 3))}, r"initial centers \(8, 3\)"),
        ({"init": np.full((8, 2), np.nan)}, "init contains NaN"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        op.MiniBatchKMeans(**settings).partial_fit(np.zeros((10, 2)))
