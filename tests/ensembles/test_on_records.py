import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import naive_bayes

import onepass as op


def log(rows=3000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"price": rng.normal(size=rows), "site": rng.choice(list("abc"), rows)})
    y = (frame.price + 2 * (frame.site == "b") > 1).astype(int)
    frame.loc[::7, "price"] = np.nan
    return frame, y


def test_naive_bayes_treats_each_column_by_its_type_and_leaves_out_missing_numbers():
    frame, y = log()
    joint = []
    for _, own in frame.groupby(y):
        density = stats.norm.pdf(frame.price, own.price.mean(), own.price.std(ddof=0))
        share = frame.site.map((own.site.value_counts() + 1) / (len(own) + 3))
        joint.append(len(own) * np.nan_to_num(density, nan=1) * share)
    model = op.Pipeline(op.Encoder(), op.MixedNB()).fit(frame, y)
    assert_allclose(model.predict_proba(frame)[:, 1], joint[1] / sum(joint), atol=1e-3)


@pytest.mark.parametrize(
    "learner",
    [
        op.HoeffdingTreeClassifier(),
        op.MLPClassifier(random_state=0),
        op.OnlineBaggingClassifier(op.AdaGradClassifier(), 3, 0),
        op.OnlineBoostingClassifier(random_state=0),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_each_learns_from_a_replayed_log(learner, tmp_path):
    frame, y = log()
    frame.assign(y=y).to_csv(tmp_path / "log.csv", index=False)
    report = op.replay(tmp_path / "log.csv", learner, label="y")
    assert report.metrics["accuracy"] > 0.8


@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB"])
def test_hashed_columns_that_never_occur_are_not_smoothed(name):
    frame, y = log(300)
    frame["price"] = np.where(frame.price > 0, "high", "low")
    indicators = pd.get_dummies(frame)
    expected = getattr(naive_bayes, name)().fit(indicators, y).predict_proba(indicators)
    model = op.Pipeline(op.Encoder(), getattr(op, name)()).fit(frame, y)
    assert_allclose(model.predict_proba(frame), expected)


def test_a_pipeline_shows_its_members():
    model = op.Pipeline(op.Encoder(), op.OnlineBaggingClassifier(random_state=0)).fit(*log())
    assert [tree.n_leaves_ > 1 for tree in model.learner_.estimators_] == [True] * 10
