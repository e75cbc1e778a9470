"""Ranking several models, and telling a difference from chance."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from logs import onepass
from scipy.signal import lfilter

import onepass as op


def rare_clicks(rows=8000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = rng.random(rows) < 1 / (1 + np.exp(4.5 - 1.5 * x))
    return pd.DataFrame({"x": x, "noise": rng.normal(size=rows), "y": y.astype(int)})


CLICKS = rare_clicks()
MIXED = {"slow": op.FTRLClassifier(alpha=1e-5), "hinge": "sgd", "ftrl": "ftrl"}


def test_a_model_without_probabilities_comes_last_and_changes_no_other_rank():
    board = op.compare(CLICKS, MIXED, label="y")
    assert (list(board), board.ranked_by) == (["ftrl", "slow", "hinge"], "log_loss")
    assert "not ranked, for lack of log loss: hinge" in repr(board)
    with pytest.raises(ValueError, match=r"'hinge' has no log_loss.* auc"):
        board.difference("ftrl", "hinge")
    assert op.compare(CLICKS, ["sgd", "perceptron"], label="y").ranked_by == "auc"


@pytest.mark.parametrize(("metric", "sign"), [("auc", -1), ("accuracy", -1), ("brier", 1)])
def test_rank_by_decides_the_order_and_what_is_saved(tmp_path, metric, sign):
    models = {"slow": MIXED["slow"], "nb": "nb", "ftrl": "ftrl"}
    board = op.compare(CLICKS, models, label="y", rank_by=metric, save=tmp_path / "m")
    losses = [sign * report.metrics[metric] for report in board.values()]
    assert losses == sorted(losses) and board.ranked_by == metric
    assert repr(op.load(tmp_path / "m")) == repr(board.best.model)


def test_a_metric_that_cannot_rank_is_refused_early_or_noted():
    with pytest.raises(ValueError, match="'acu' is no metric to rank by; choose from log_loss"):
        op.compare("no such file", ["ftrl", "nb"], rank_by="acu")
    with pytest.raises(ValueError, match="for regression; choose from rmse"):
        op.compare(CLICKS, ["ftrl", "rls"], label="x", rank_by="auc")
    three = CLICKS.assign(y=np.arange(len(CLICKS)) % 3)
    board = op.compare(three, ["ftrl", "nb"], label="y", task="multiclass", rank_by="auc")
    assert board.ranked_by == "log_loss" and "no model has auc" in repr(board)


def test_a_list_names_its_models():
    models = ["nb", op.FTRLClassifier(), op.Pipeline(op.Encoder(bits=8), op.FTRLClassifier())]
    board = op.compare(CLICKS, models, label="y")
    assert set(board) == {"nb", "FTRLClassifier", "FTRLClassifier 2"}
    for wrong in ("ftrl", [], op.FTRLClassifier()):
        with pytest.raises(ValueError, match="models must be a list"):
            op.compare(CLICKS, wrong, label="y")


def reading(column, learner):
    """A model that sees one of the columns a and b."""
    return op.Pipeline(op.Encoder(bits=6, numeric="raw", ignore=[*{"a", "b"} - {column}]), learner)


@pytest.mark.parametrize("memory", [0, 0.98])
@pytest.mark.parametrize("metric", ["rmse", "log_loss", "auc"])
def test_the_interval_covers_the_truth_when_rows_are_correlated(metric, memory):
    """Two models see equally noisy copies of one signal, so their true difference is zero."""
    rng = np.random.default_rng(1)
    learner = op.FTRLRegressor() if metric == "rmse" else op.FTRLClassifier()
    models = {column: reading(column, learner) for column in "ab"}
    covered, gaps = [], []
    for _ in range(150):
        shocks = rng.normal(size=(3, 6000)) * np.sqrt(1 - memory**2)
        signal, a, b = lfilter([1], [1, -memory], shocks)
        y = signal if metric == "rmse" else (signal > 0).astype(int)
        log = pd.DataFrame({"a": signal + a, "b": signal + b, "y": y})
        board = op.compare(log, models, label="y", rank_by=metric, threads=1)
        gap = board.difference("a", "b")
        covered.append(gap.low <= 0 <= gap.high)
        gaps.append(gap)
    assert 0.9 <= np.mean(covered) <= 0.995
    half_width = np.mean([gap.high - gap.mean for gap in gaps])
    assert half_width == pytest.approx(2.1 * np.std([gap.mean for gap in gaps]), rel=0.25)


def test_a_difference_is_first_minus_second_and_survives_pickling():
    board = op.compare(CLICKS, MIXED, label="y")
    gap = board.difference("slow", "ftrl")
    assert gap.mean == board["slow"].metrics["log_loss"] - board["ftrl"].metrics["log_loss"]
    assert 0 < gap.low < gap.mean < gap.high
    assert board.difference("ftrl", "slow") == pytest.approx((-gap.mean, -gap.high, -gap.low))
    assert board.difference("ftrl", "ftrl") == (0, 0, 0)
    assert board.difference("ftrl", "hinge", "auc").low > 0
    assert pickle.loads(pickle.dumps(board)).difference("slow", "ftrl") == gap
    assert board.tied == [] and "tied" not in repr(board)


def test_the_command_ranks_and_says_when_the_leaders_are_tied(tmp_path):
    CLICKS.to_csv(tmp_path / "log.csv", index=False)
    words = [
        "replay",
        "log.csv",
        "--label=y",
        "--model=ftrl,sgd",
        "--set=bits=18,19",
        "--rank-by=auc",
    ]
    assert "by AUC, but tied with ftrl bits=19" in onepass(*words, cwd=tmp_path).stdout
    found = json.loads(onepass(*words, "--json", cwd=tmp_path).stdout)
    assert (found["ranked_by"], found["tied"]) == ("auc", ["ftrl bits=19"])


def test_the_frozen_metrics_can_rank():
    """A fast learner follows a wandering rate while it is live, and is left behind once frozen."""
    rng = np.random.default_rng(0)
    level = lfilter([0.2], [1, -0.995], rng.normal(size=60_000))
    log = pd.DataFrame({"x": 1, "y": level + rng.logistic(size=len(level)) > 0})
    rates = {"fast": 0.05, "slow": 1e-4}
    models = {
        name: op.SGDClassifier(loss="log_loss", learning_rate="constant", eta0=rate)
        for name, rate in rates.items()
    }
    assert op.compare(log, models, label="y").best.name == "fast"
    board = op.compare(log, models, label="y", rank_by="frozen_log_loss")
    assert "slow, by frozen log loss" in repr(board)
    gap = board.difference("fast", "slow")
    assert gap.low < gap.mean == board["fast"].frozen["log_loss"] - board["slow"].frozen["log_loss"]
    assert board.to_frame().frozen_log_loss["slow"] == board.best.frozen["log_loss"]
    for metric in ("pr_auc", "macro_f1", "kappa", "frozen_auc"):
        low, high = board.difference("fast", "slow", metric)[1:]
        assert -1 < low < high < 1
