"""IncrementalPCA and MiniBatchDictionaryLearning against scikit-learn and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import IncrementalPCA, MiniBatchDictionaryLearning, sparse_encode

import onepass as op

PCA_ATTRIBUTES = [name for name in vars(op.IncrementalPCA) if name.endswith("_") and name[0] != "_"]


def correlated(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, width)) @ rng.normal(size=(width, width)) + 5


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(
    ("width", "count", "batch"),
    [(7, None, 20), (12, 4, None), (90, 6, 25), (30, 5, 5), (9, 3, 400), (70, 20, 101)],
)
def test_pca_matches_scikit_learn(width, count, batch, whiten):
    X = correlated(303, width)
    ours = op.IncrementalPCA(count, whiten=whiten, batch_size=batch).fit(X)
    theirs = IncrementalPCA(count, whiten=whiten, batch_size=batch).fit(X)
    for more in (X[:1], X[1:40]):
        for name in PCA_ATTRIBUTES:
            assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-8, 1e-9, err_msg=name)
        ours.partial_fit(more)
        theirs.partial_fit(more)
    scores = theirs.transform(X)
    assert_allclose(ours.transform(sparse.csr_array(X)), scores, atol=1e-8)
    assert_allclose(ours.transform_one(X[0]), scores[0], atol=1e-8)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-8)
    if not whiten:
        assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-7)
        assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-7)


@pytest.mark.parametrize("rows", [6, 1500])
@pytest.mark.parametrize("size", [1e-150, 1.0, 1e20])
def test_pca_keeps_small_components_of_badly_scaled_data(rows, size):
    rng = np.random.default_rng(1)
    rotation = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    X = size * (rng.normal(size=(rows, 8)) * np.logspace(0, -10, 8)) @ rotation
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    model = op.IncrementalPCA().partial_fit(X)
    assert_allclose(model.singular_values_, expected, rtol=1e-7, atol=1e-14 * expected[0])
    assert_allclose(model.components_ @ model.components_.T, np.eye(len(expected)), atol=1e-9)


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize(
    "values",
    [np.ones(48), np.repeat([3.0, 2.0, 1.0], 16), 1 + 1e-13 * np.arange(48), 0.65 ** np.arange(48)],
    ids=["equal", "repeated", "close", "graded"],
)
def test_pca_finds_a_few_components_among_equal_or_graded_ones(values, rotated):
    rotation = np.linalg.qr(correlated(48, 48))[0] if rotated else np.eye(48)
    half = values[:, None] * rotation / np.sqrt(2)
    X, expected = np.r_[half, -half], np.sort(values)[::-1]
    model = op.IncrementalPCA(19).partial_fit(X)
    axes = model.components_
    assert_allclose(model.singular_values_, expected[:19], rtol=1e-8)
    assert_allclose(axes @ axes.T, np.eye(19), atol=1e-12)
    assert_allclose(axes @ X.T @ X, expected[:19, None] ** 2 * axes, atol=1e-12)
    assert_allclose(model.noise_variance_, np.mean(expected[19:] ** 2) / 95, rtol=1e-7)


def test_pca_of_single_weighted_rows_is_that_of_repeated_rows():
    X = correlated(60, 5)
    repeats, events = np.random.default_rng(2).integers(0, 4, 60), op.IncrementalPCA()
    for x, weight in zip(X, repeats, strict=True):
        events.learn_one(x, w=weight)
    whole = IncrementalPCA().partial_fit(np.repeat(X, repeats, axis=0))
    for model in (events, op.IncrementalPCA().partial_fit(X, sample_weight=repeats)):
        for name in ("components_", "explained_variance_", "var_", "n_samples_seen_"):
            assert_allclose(getattr(model, name), getattr(whole, name), atol=1e-9)


@pytest.mark.parametrize("count", [1, 4, 11, 20, 21])
def test_pca_row_by_row_matches_scikit_learn(count):
    X = correlated(140, 21)
    ours, theirs = (kind(count).fit(X[:40]) for kind in (op.IncrementalPCA, IncrementalPCA))
    ours.progressive(X[40:])
    for x in X[40:]:
        theirs.partial_fit(x[None])
    for name in PCA_ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-8, 1e-9, err_msg=name)


@pytest.mark.parametrize("size", [1e-130, 1.0, 1e20])
@pytest.mark.parametrize("kind", ["graded", "indicators", "dependent", "outliers"])
def test_pca_row_by_row_keeps_the_exact_spectrum(kind, size):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(3000, 10))
    kinds = {
        "graded": X * np.logspace(0, -10, 10) @ np.linalg.qr(X[:10])[0],
        "indicators": np.tile(np.eye(10), (300, 1)),
        "dependent": np.c_[X[:, :4], X[:, :4], np.ones((3000, 2))],
        "outliers": X * 10.0 ** rng.choice([-9, 0, 6], (3000, 1), p=[0.5, 0.498, 0.002]),
    }
    X = size * kinds[kind]
    model, centred = op.IncrementalPCA(), X - X.mean(axis=0)
    model.progressive(X)
    expected, axes = np.linalg.svd(centred, compute_uv=False), model.components_
    assert_allclose(model.singular_values_, expected, rtol=1e-7, atol=1e-12 * expected[0])
    assert_allclose(axes @ axes.T, np.eye(10), atol=1e-10)
    scores = centred @ axes.T / expected[0]
    assert_allclose(scores.T @ scores, np.diag((expected / expected[0]) ** 2), atol=1e-10)


def test_pca_of_constant_rows_and_refusals():
    model = op.IncrementalPCA(2, whiten=True).fit(np.ones((20, 3)))
    assert not model.transform(np.ones((2, 3))).any()
    assert not model.explained_variance_ratio_.any()
    with pytest.raises(ValueError, match="n_components=4 invalid for n_features=3"):
        op.IncrementalPCA(4).fit(np.ones((20, 3)))
    with pytest.raises(ValueError, match="batch number of samples 2"):
        op.IncrementalPCA(3).partial_fit(np.ones((2, 3)))


def mixtures(rows, width=16, atoms=12, seed=0):
    """Rows made of a few atoms each, and other unit atoms to start from."""
    rng = np.random.default_rng(seed)
    truth, start = rng.normal(size=(2, atoms, width))
    codes = rng.normal(size=(rows, atoms)) * (rng.random((rows, atoms)) < 0.25)
    X = codes @ truth + 0.1 * rng.normal(size=(rows, width))
    return X, start / np.linalg.norm(start, axis=1, keepdims=True)


def objective(X, atoms, alpha):
    codes = sparse_encode(X, np.array(atoms), alpha=alpha)
    return (0.5 * ((X - codes @ atoms) ** 2).sum() + alpha * np.abs(codes).sum()) / len(X)


@pytest.mark.parametrize(
    "settings",
    [{}, {"fit_algorithm": "cd"}, {"fit_algorithm": "cd", "positive_code": True}],
    ids=str,
)
def test_a_dictionary_matches_scikit_learn_from_the_same_start(settings):
    X, start = mixtures(150, atoms=20)
    ours, theirs = (
        kind(20, alpha=0.5, dict_init=start.copy(), **settings)
        for kind in (op.MiniBatchDictionaryLearning, MiniBatchDictionaryLearning)
    )
    for batch in np.split(X, [60, 62, 64, 66, 110]):
        assert_allclose(
            ours.partial_fit(batch).components_, theirs.partial_fit(batch).components_, atol=1e-5
        )


def test_a_dictionary_fit_stops_where_scikit_learn_does():
    X, start = mixtures(100)
    settings = {"batch_size": 30, "shuffle": False, "tol": 0.004}
    ours = op.MiniBatchDictionaryLearning(12, dict_init=start, **settings).fit(X)
    theirs = MiniBatchDictionaryLearning(12, dict_init=start.copy(), **settings).fit(X)
    assert (ours.n_steps_, ours.n_iter_) == (theirs.n_steps_, theirs.n_iter_)
    assert_allclose(ours.components_, theirs.components_, atol=1e-6)


def test_a_random_start_reaches_the_objective_of_scikit_learn():
    X, _ = mixtures(400)
    ours, theirs = (
        kind(20, batch_size=50, max_iter=4, random_state=0).fit(X).components_
        for kind in (op.MiniBatchDictionaryLearning, MiniBatchDictionaryLearning)
    )
    assert objective(X, ours, 1.0) < 1.02 * objective(X, theirs, 1.0)


@pytest.mark.parametrize("algorithm", ["omp", "lars", "lasso_lars", "lasso_cd", "threshold"])
def test_codes_match_scikit_learn(algorithm):
    X, atoms = mixtures(40, atoms=24)
    settings = {"transform_n_nonzero_coefs": 3, "transform_alpha": 0.2, "split_sign": True}
    model = op.MiniBatchDictionaryLearning(
        24, dict_init=atoms, max_iter=0, transform_algorithm=algorithm, **settings
    ).fit(X)
    codes = sparse_encode(
        X, atoms, algorithm=algorithm, n_nonzero_coefs=3, alpha=0.2, max_iter=10**5
    )
    assert_allclose(model.transform(X), np.hstack([codes, -codes]).clip(min=0), atol=1e-4)
    assert_allclose(model.inverse_transform(model.transform(X)), codes @ atoms, atol=1e-4)


@pytest.mark.parametrize("alpha", [0.0, 1e-3, 0.5])
@pytest.mark.parametrize("whole", [False, True])
def test_lasso_codes_are_optimal_with_repeated_zero_and_tied_atoms(alpha, whole):
    X, atoms = mixtures(200, width=8, atoms=30)
    if whole:
        X, atoms = X.round(), (2 * atoms).round()
    atoms[5], atoms[6], atoms[7] = atoms[0], 0, -atoms[1]
    model = op.MiniBatchDictionaryLearning(
        30, alpha=alpha, dict_init=atoms, max_iter=0, transform_algorithm="lasso_lars"
    )
    codes = model.fit_transform(X)
    pull, used = (X - codes @ atoms) @ atoms.T, np.abs(codes) > 1e-9
    assert np.abs(pull).max() <= alpha + 1e-7
    assert_allclose(pull[used], alpha * np.sign(codes[used]), atol=1e-7)


def test_positive_atoms_and_single_rows():
    X, start = mixtures(300)
    model = op.MiniBatchDictionaryLearning(12, positive_dict=True, random_state=0).fit(np.abs(X))
    assert model.components_.min() == 0
    events = op.MiniBatchDictionaryLearning(12, random_state=0)
    for x in X:
        events.learn_one(x)
    assert objective(X, events.components_, 1.0) < 0.7 * objective(X, start, 1.0)


@pytest.mark.parametrize(
    "name", ["IncrementalPCA", "MiniBatchDictionaryLearning", "MiniBatchKMeans"]
)
def test_extreme_values_leave_the_state_finite(name):
    rng, scales = np.random.default_rng(3), [0.0, 1e-300, 1e-30, 1.0, 1e15, 1e29]
    X = rng.normal(size=(300, 6)) * rng.choice(scales, (300, 6))
    weights, model = rng.choice(scales, 300), getattr(op, name)()
    model.partial_fit(X[:100], sample_weight=weights[:100])
    assert np.isfinite(model.progressive(X, sample_weight=weights)).all()
    assert np.isfinite(model.partial_fit(sparse.csr_array(X)).transform(X)).all()


@pytest.mark.parametrize("total", [0.5, 1 + 1e-12, 1.5])
def test_pca_of_weights_that_sum_to_about_one_keeps_the_scale_of_the_data(total):
    X = correlated(200, 4)
    pca = op.IncrementalPCA().partial_fit(X, sample_weight=np.full(200, total / 200))
    assert pca.explained_variance_.sum() == pytest.approx(X.var(axis=0).sum() * max(total, 1))
