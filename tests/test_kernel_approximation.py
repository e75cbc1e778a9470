import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import kernel_approximation
from sklearn.base import clone
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import onepass as op

X = np.random.default_rng(0).normal(size=(200, 4))
MAPS = [op.RandomFourierFeatures(n_components=50, random_state=0), op.Nystroem(n_components=50)]


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_fourier_features_approximate_their_kernel(kernel):
    mapping = op.RandomFourierFeatures(kernel, gamma=0.3, n_components=20_000, random_state=0)
    Z = mapping.fit_transform(X[:30])
    assert_allclose(Z @ Z.T, pairwise_kernels(X[:30], metric=kernel, gamma=0.3), atol=0.03)


@pytest.mark.parametrize("count", [1, 32, 77])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_fourier_features_are_the_documented_cosines(count, container):
    mapping = op.RandomFourierFeatures(gamma=5, n_components=count, random_state=1).fit(X)
    expected = np.sqrt(2 / count) * np.cos(X @ mapping.components_.T + mapping.random_offset_)
    assert_allclose(mapping.transform(container(X)), expected, atol=1e-13)
    assert_array_equal(mapping.transform_one(X[7]), mapping.transform(X)[7])


@pytest.mark.parametrize("features", MAPS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_single_precision_is_kept(features, container):
    mapping = clone(features).set_params(n_components=77).fit(X)
    singles = mapping.transform(container(X.astype("f4")))
    assert singles.dtype == np.float32
    assert_allclose(singles, mapping.transform(X), atol=1e-6)
    assert np.isfinite(mapping.set_params(gamma=1e30).fit_transform(np.float32(X * 1e29))).all()


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian"])
def test_nystroem_has_scikit_learns_inner_products(kernel):
    settings = {"kernel": kernel, "n_components": 60, "random_state": 3}
    mapping = op.Nystroem(**settings).fit(X)
    Z, theirs = mapping.transform(X), kernel_approximation.Nystroem(**settings).fit_transform(X)
    assert_allclose(Z @ Z.T, theirs @ theirs.T, atol=1e-7)
    assert_array_equal(mapping.components_, X[mapping.component_indices_])
    between = pairwise_kernels(X, mapping.components_, metric=kernel)
    assert_allclose(between @ mapping.normalization_.T, Z, atol=1e-9)


@pytest.mark.parametrize("count", [5, 32, 77, 130])
def test_nystroem_maps_a_row_alike_in_any_batch(count):
    mapping = op.Nystroem("laplacian", n_components=count, random_state=0).fit(X)
    singly = [mapping.transform_one(x) for x in X[:31]]
    for rows in (2, 5, 7, 13, 31):
        assert_array_equal(mapping.transform(X[:rows]), singly[:rows])


def test_nystroem_is_accurate_when_landmarks_nearly_coincide():
    line = np.linspace(0, 5, 400)[:, None]
    Z = op.Nystroem(n_components=400).fit_transform(line)
    assert_allclose(Z @ Z.T, rbf_kernel(line), atol=1e-10)
    Z = op.Nystroem().partial_fit(line).transform(line)
    assert_allclose(Z @ Z.T, rbf_kernel(line), atol=1e-3)


def test_a_new_landmark_leaves_earlier_columns_alone():
    mapping = op.Nystroem(n_components=30).partial_fit(np.repeat(X[:10], 3, axis=0))
    early = mapping.transform(X)
    assert_array_equal(mapping.component_indices_, 3 * np.arange(10))
    assert not early[:, 10:].any()
    assert_allclose(mapping.partial_fit(X[10:]).transform(X)[:, :10], early[:, :10], atol=1e-13)


@pytest.mark.parametrize("features", MAPS)
@pytest.mark.parametrize("name", ["RLSRegressor", "FTRLClassifier", "AdaGradRegressor"])
def test_the_wrapper_equals_its_parts_in_turn(features, name, tmp_path):
    y, kind = np.digitize(X[:, 0] * X[:, 1], [-0.3, 0.3]), getattr(op, name)
    model, mapping, learner = op.KernelApproximation(features, kind()), clone(features), kind()
    assert_allclose(model.progressive(X, y), learner.progressive(mapping.progressive(X), y))
    model.save(tmp_path / "model")
    loaded = op.load(tmp_path / "model")
    assert_allclose(loaded.predict(X), learner.predict(mapping.transform(X)))
    assert_array_equal(loaded.coef_, learner.coef_)


@pytest.mark.parametrize("features", MAPS)
def test_the_one_class_svm_finds_the_hole_in_a_ring_of_records(features, tmp_path):
    ring = 2 * X[:, :2] / np.linalg.norm(X[:, :2], axis=1, keepdims=True) + 0.1 * X[:, 2:]
    features = clone(features).set_params(gamma=2, n_components=200)
    model = op.Pipeline(op.Encoder(), op.KernelApproximation(features, op.SGDOneClassSVM(nu=0.1)))
    for a, b in np.tile(ring, (10, 1)):
        model.learn_one({"a": a, "b": b})
    model.save(tmp_path / "model")
    loaded = op.load(tmp_path / "model")
    assert loaded.predict_one({"a": 0.0, "b": 0.0}) == -1
    assert np.mean(loaded.predict([{"a": a, "b": b} for a, b in ring]) == 1) > 0.7


def test_fourier_models_merge_if_their_features_agree():
    def learned(rows, seed=0):
        features = op.RandomFourierFeatures(random_state=seed)
        return op.KernelApproximation(features, op.RLSRegressor()).fit(rows, rows[:, 0] ** 2)

    merged = op.merge([learned(X[:80]), learned(X[80:])])
    assert_allclose(merged.predict(X), learned(X).predict(X), atol=1e-10)
    with pytest.raises(ValueError, match="random features differ"):
        op.merge([learned(X), learned(X, seed=1)])


def test_a_nested_parameter_can_change_in_a_stream():
    model = op.KernelApproximation(op.Nystroem(), op.RLSRegressor()).fit(X, X[:, 0])
    model.set_params(estimator__forgetting=0.5).partial_fit(X, np.full(len(X), 7.0))
    assert_allclose(model.predict(X), 7.0)
    with pytest.raises(ValueError, match="changed parameters"):
        model.set_params(features__gamma=3.0).partial_fit(X, X[:, 0])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (op.RandomFourierFeatures("linear"), "use Nystroem"),
        (op.RandomFourierFeatures(n_components=10**12), "GiB.*smaller n_components"),
        (op.Nystroem(n_components=0), r"n_components must be in the range \[1, inf\)"),
        (op.KernelApproximation(), "estimator must be a learner"),
        (op.KernelApproximation(op.RLSRegressor(), op.RLSRegressor()), "features must be"),
        (op.KernelApproximation(estimator="sgd"), "estimator must be a onepass estimator"),
        (op.KernelApproximation(estimator=op.SAGRegressor()), "SAG"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, X[:, 0])
