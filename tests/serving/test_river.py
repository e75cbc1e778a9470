"""River's data sets and its evaluation."""

import pytest

import onepass as op

PAIRS = [({"site": "ab"[row % 2], "size": row % 7 + 0.5}, row % 2 == 0) for row in range(60)]


@pytest.mark.parametrize("form", [list, tuple, iter])
def test_pairs_are_read_as_records_with_their_label(form):
    expected = op.replay([x | {"y": y} for x, y in PAIRS], "ftrl", label="y")
    assert op.replay(form(PAIRS), "ftrl").metrics == expected.metrics
    assert op.replay(form(PAIRS), "ftrl", label="y").metrics == expected.metrics
    assert op.evaluate(expected.model, form(PAIRS)).metrics["auc"] == 1
    assert op.predict(expected.model, form(PAIRS))["rows"] == 60


def test_a_data_set_says_that_its_whole_numbers_are_quantities():
    class Ratings(list):
        task = "Regression"

    ratings = [(x, 1 + 4 * y) for x, y in PAIRS]
    assert "rmse" in op.replay(Ratings(ratings), "ftrl").metrics
    assert "auc" in op.replay(ratings, "ftrl").metrics


def test_a_feature_is_never_replaced_by_the_label():
    with pytest.raises(ValueError, match="choose another with label="):
        op.replay(PAIRS, label="site")
    with pytest.raises(ValueError, match="pick one"):
        op.replay([({"site": "a"}, {"first": 1, "second": 0})])
    with pytest.raises(TypeError, match="followed by a dict"):
        op.replay([*PAIRS, {"site": "a"}])


@pytest.mark.parametrize(
    ("data", "learner", "theirs", "ours"),
    [
        ("Phishing", op.AdaGradClassifier(), "LogLoss", "log_loss"),
        ("ImageSegments", op.GaussianNB(), "Accuracy", "accuracy"),
        ("TrumpApproval", op.AdaGradRegressor(), "MAE", "mae"),
    ],
)
def test_progressive_val_score_agrees_with_a_replay(data, learner, theirs, ours):
    pytest.importorskip("river")
    from river import datasets, evaluate, metrics

    dataset = getattr(datasets, data)()
    adapter = op.for_river(learner)
    score = evaluate.progressive_val_score(dataset, adapter, getattr(metrics, theirs)())
    # A replay types its columns by 1,000 rows, and leaves out the row before the first label.
    assert score.get() == pytest.approx(op.replay(dataset, learner).metrics[ours], abs=0.05)
    assert adapter.model.__sklearn_is_fitted__()
    assert not adapter.clone().model.__sklearn_is_fitted__()


def test_a_detector_scores_outliers_high():
    pytest.importorskip("river")
    adapter = op.for_river(op.SGDOneClassSVM(nu=0.05))
    for x, _ in PAIRS:
        adapter.learn_one(x)
    assert adapter.score_one({"site": "z"}) == -adapter.model.score_one({"site": "z"})
    with pytest.raises(ValueError, match="only a classifier"):
        op.for_river(op.MiniBatchKMeans())
