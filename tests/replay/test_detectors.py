"""An anomaly detector flags few normal rows, and is judged by a label that it never sees."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import onepass as op


@pytest.fixture
def log():
    rng = np.random.default_rng(0)
    X, odd = rng.normal(size=(8000, 4)), rng.random(8000) < 0.01
    X[odd] += rng.choice([-6, 6], (odd.sum(), 4))
    table = pd.DataFrame(X * [3, 0.01, 40, 1] + [20, 1, 900, 0]).add_prefix("c")
    return table.assign(kind=np.where(odd, "attack", "normal"))


def test_few_normal_rows_are_flagged(log):
    normal = log[log.kind == "normal"].drop(columns="kind")
    assert 0.01 < op.replay(normal, "oneclass").assignments[-1] / len(normal) < 0.06


def test_a_label_judges_the_scores_and_does_not_change_them(log):
    plain = op.replay(log, "oneclass", ignore="kind", predictions=True)
    judged = op.replay(log, "oneclass", label="kind", predictions=True)
    scores = np.asarray(judged.predictions["prediction"])
    assert np.array_equal(scores, plain.predictions["prediction"])
    assert judged.assignments == plain.assignments
    assert judged.metrics["auc"] == pytest.approx(
        roc_auc_score(log.kind == "attack", -scores), abs=0.01
    )
    assert judged.metrics["auc"] > 0.9
    assert "Outliers" in repr(judged)
    assert "AUC" in judged._repr_html_()
    assert op.evaluate(judged.model, log, label="kind").metrics["auc"] > 0.9
    assert op.replay(log, "oneclass", label="kind", delay=10).metrics["auc"] > 0.9
