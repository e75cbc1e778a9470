"""Logs of groups: the order of predicting and learning, and the metrics against scikit-learn's."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import ndcg_score, roc_auc_score

import onepass as op
from onepass.cli import cli

OF_GROUPS = ("ndcg", "mrr", "group_auc")


def searches(groups=300, seed=0):
    """Queries of one to seven results. Few kinds of item, so that scores tie."""
    rng = np.random.default_rng(seed)
    query = np.repeat(np.arange(groups), rng.integers(1, 8, groups))
    item = rng.integers(6, size=len(query))
    grade = np.digitize(item / 3 + rng.normal(size=len(query)), [1.2, 2])
    columns = {"query": query, "user": query % 5, "item": item}
    log = pd.DataFrame({name: [f"{name[0]}{x}" for x in own] for name, own in columns.items()})
    return log.assign(grade=grade)


LOG = searches()
CLICKS = LOG.assign(grade=np.sign(LOG.grade))
OPTIONS = {"label": "grade", "group": "query"}


def reciprocal_rank(relevant, scores):
    """The mean over every order of the rows that tie with the best relevant one."""
    top = scores[relevant].max()
    orders = itertools.permutations(relevant[scores == top])
    return np.mean([1 / ((scores > top).sum() + order.index(True) + 1) for order in orders])


def expected(log, scores, weights=None):
    found = {name: [] for name in OF_GROUPS}
    log = log.assign(score=np.asarray(scores), w=1.0 if weights is None else weights)
    for _, rows in log.groupby("query", sort=False):
        grade, score, relevant = rows.grade.to_numpy(), rows.score.to_numpy(), rows.grade > 0
        if len(rows) > 1 and relevant.any():
            weight = rows.w[relevant].mean()
            found["ndcg"].append((ndcg_score([grade], [score]), weight))
            found["mrr"].append((reciprocal_rank(relevant.to_numpy(), score), weight))
            if not relevant.all():
                auc = roc_auc_score(relevant, score, sample_weight=rows.w)
                found["group_auc"].append((auc, weight))
    return [np.average([v for v, _ in own], weights=[w for _, w in own]) for own in found.values()]


def of_groups(metrics):
    return [metrics[name] for name in OF_GROUPS]


def predicted(log, model="ftrl", **options):
    return op.replay(log, model, predictions=True, **OPTIONS | options).predictions.prediction


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_metrics_agree_with_scikit_learn(task):
    log = (CLICKS if task == "binary" else LOG)[:300]
    report = op.replay(log, "ftrl", task=task, predictions=True, **OPTIONS)
    written = report.predictions
    scores = written.iloc[:, -3:] @ [0, 1, 2] if task == "multiclass" else written.prediction
    counted = log["query"] != "q0"  # it came before any label
    assert_allclose(of_groups(report.metrics), expected(log[counted], scores[counted]), rtol=1e-9)
    assert "query" not in report.model.feature_names_in_
    assert (report.waiting, report.model._core.rows_learned) == (0, len(log))


def test_weights_segments_the_window_and_the_baseline():
    log = CLICKS[:200].assign(w=np.random.default_rng(0).uniform(0.5, 2, 200))
    options = {"weight": "w", "segment": "user", "window": 60, "warmup": 31, "predictions": True}
    report = op.replay(log, "ftrl", **OPTIONS | options)
    scores = report.predictions.prediction
    after_warmup = ~log["query"].isin(log["query"][:31])
    parts = [
        (report.metrics, after_warmup, scores),
        (report.baseline, after_warmup, scores * 0),
        (report.recent, log["query"].isin(log["query"][-60:]), scores),
        (report.segments["u2"]["metrics"], after_warmup & (log.user == "u2"), scores),
    ]
    for metrics, rows, own in parts:
        assert_allclose(of_groups(metrics), expected(log[rows], own[rows], log.w[rows]), rtol=1e-9)


def test_evaluate_judges_a_fixed_model_by_any_column():
    model = op.replay(CLICKS, "adagrad", label="grade").model
    log = searches(40, seed=1).assign(grade=lambda own: np.sign(own.grade))
    report = op.evaluate(model, log, group="query")
    scores = model.freeze().predict_proba(log)[:, 1]
    assert_allclose(of_groups(report.metrics), expected(log, scores), rtol=1e-9)


def test_frozen_metrics_are_of_whole_groups():
    log = CLICKS[:300]
    later = log["query"].isin(log["query"][150:]) & ~log["query"].isin(log["query"][:150])
    scorer = op.replay(log[~later], "ftrl", **OPTIONS).model.freeze()
    found = op.replay(log, "ftrl", **OPTIONS).frozen
    assert_allclose(of_groups(found), expected(log[later], scorer.predict_proba(log[later])[:, 1]))


def test_a_group_is_predicted_whole_and_then_learned():
    model = op.Pipeline(op.Encoder(ignore=["query", "grade"]), op.FTRLClassifier())
    found = predicted(CLICKS[:300], model)
    for at, (_, rows) in enumerate(CLICKS[:300].groupby("query", sort=False)):
        if at > 3:
            assert_allclose(found[rows.index], model.predict_proba(rows)[:, 1], atol=1e-6)
        model.partial_fit(rows, rows.grade)


def test_history_sees_a_group_only_once_it_is_over():
    history = [op.Count(by="user", window=50), op.Since(by="user"), op.Mean(by="item", half_life=9)]
    encoder = op.Encoder(history=history, numeric="raw", ignore=["query"])
    model = op.Pipeline(encoder, op.FTRLClassifier())
    last = CLICKS[CLICKS["query"] == CLICKS["query"].value_counts().index[-1]].index[0]
    log = pd.concat([CLICKS[: max(last, 200)], CLICKS[:9].assign(query="last", user="u1")])
    earlier = op.replay(log[:-9], model, **OPTIONS).model
    best, scores = earlier.rank({"user": "u1"}, log[-9:][["item"]])
    assert_allclose(predicted(log, model)[-9:].iloc[best], scores, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [{}, {"delay": 5}, {"update_every": 7}, {"time": "at", "delay": 0}, {"history": "lag by=user"}],
    ids=str,
)
def test_no_label_bears_on_its_own_group(options):
    log = pd.concat([CLICKS[:150], CLICKS[:40].assign(query="last")]).assign(at=1)
    flipped = log.assign(grade=np.where(log["query"] == "last", 1 - log.grade, log.grade))
    assert_array_equal(*(predicted(own, "adagrad", bits=12, **options) for own in (log, flipped)))


def outcome(report):
    return report.metrics, report.recent, report.baseline, report.segments, report.frozen


def test_blocks_threads_and_checkpoints_do_not_matter(tmp_path):
    log = searches(12_000).assign(padding="x" * 60)
    options = OPTIONS | {"history": "count by=item window=20", "segment": "user"}
    whole = outcome(op.replay(log, "ftrl", threads=1, **options))
    parts = [tmp_path / "a.csv", tmp_path / "b.csv"]
    middle = 20_000 + np.flatnonzero(log["query"].duplicated()[20_000:])[0]
    for part, rows in zip(parts, (log[:middle], log[middle:]), strict=True):
        rows.to_csv(part, index=False)
    assert outcome(op.replay(parts, "ftrl", threads=3, **options)) == whole

    def frames(stop=None):
        for start in range(0, len(log), 7001):
            if start == stop:
                raise KeyboardInterrupt
            yield log[start : start + 7001]

    saved = {"checkpoint": tmp_path / "run", "checkpoint_every": 0}
    with pytest.raises(KeyboardInterrupt):
        op.replay(frames(stop=4 * 7001), "ftrl", **saved | options)
    assert outcome(op.replay(frames(), resume=tmp_path / "run")) == whole


def test_a_bad_row_does_not_split_its_group_and_an_empty_one_is_alone():
    rows = CLICKS[:200].to_dict("records")
    odd = [{"query": "other", "grade": [0, 1]}, {"query": ["a", "b"], "grade": 1}]
    spoiled = [own for at, row in enumerate(rows) for own in [odd[at % 2], row][at % 3 > 0 :]]
    found = op.replay(spoiled, "ftrl", on_error="skip", **OPTIONS)
    assert found.metrics == op.replay(rows, "ftrl", **OPTIONS).metrics
    alone = op.replay(CLICKS.assign(query=None), "ftrl", **OPTIONS)
    assert_allclose(
        alone.metrics["log_loss"],
        op.replay(CLICKS, "ftrl", label="grade", ignore="query").metrics["log_loss"],
    )
    assert "ndcg" not in alone.metrics
    assert any("no group could be ranked" in note for note in alone.notes)


@pytest.mark.filterwarnings("error")
def test_libsvm_is_grouped_by_qid_which_is_never_a_feature(tmp_path):
    lines = [f"{row.grade} qid:{row.query[1:]} {row.item[1:]}:1\n" for row in CLICKS.itertuples()]
    (path := tmp_path / "log.libsvm").write_text("".join(lines))
    (bare := tmp_path / "bare.libsvm").write_text(
        "".join(" ".join(line.split()[::2]) + "\n" for line in lines)
    )
    report = op.replay(path, "ftrl", predictions=True)
    counted = CLICKS["query"] != "q0"
    scores = report.predictions.prediction[counted]
    assert_allclose(of_groups(report.metrics), expected(CLICKS[counted], scores), rtol=1e-9)
    assert report.options == {"group": "qid"}
    plain = op.replay(bare, "ftrl")
    assert op.replay(path, "ftrl", group="").metrics == plain.metrics
    assert_array_equal(*(op.predict(plain.model, own)["predictions"] for own in (path, bare)))
    assert "ndcg" not in op.replay(bare, report.model).metrics
    with ThreadPoolExecutor(1) as executor:
        assert "ndcg" not in op.replay(path, "ftrl", executor=executor).metrics
        with pytest.raises(ValueError, match="groups need the log in one order"):
            op.replay(path, "ftrl", group="qid", executor=executor)


def test_a_model_keeps_its_group_column_and_late_labels_go_on_waiting():
    first = op.replay(CLICKS[:600], "ftrl", delay=20, **OPTIONS)
    assert 20 < first.waiting < 28
    assert "ndcg" in op.replay(CLICKS[600:], first.model).metrics
    assert "ndcg" not in op.replay(CLICKS[600:], first.model, group="").metrics


def test_compare_ranks_by_ndcg():
    blind = op.Pipeline(op.Encoder(ignore=["item"]), op.FTRLClassifier())
    board = op.compare(CLICKS, {"blind": blind, "ftrl": "ftrl"}, rank_by="ndcg", **OPTIONS)
    assert list(board) == ["ftrl", "blind"]
    assert_allclose(of_groups(board["blind"].metrics), of_groups(board.best.baseline))
    gap = board.difference("ftrl", "blind")
    assert 0 < gap.low < gap.mean < gap.high < 0.2


def test_the_command_and_its_notes(tmp_path):
    pd.concat([CLICKS] * 2).to_csv(path := tmp_path / "log.csv", index=False)
    words = ["replay", str(path), "--label", "grade", "--group", "query", "--model", "ftrl"]
    text = CliRunner().invoke(cli, words).output
    assert all(part in text for part in ("NDCG", "MRR", "group AUC", "sort the log"))
    assert json.loads(CliRunner().invoke(cli, [*words, "--json"]).output)["metrics"]["mrr"] > 0.5
    with pytest.raises(ValueError, match=r'group: .*"qery".*query'):
        op.replay(path, label="grade", group="qery")


def test_a_group_of_a_whole_long_log_is_refused():
    log = pd.DataFrame({"query": 1, "grade": np.arange(1_000_001) % 2})
    model = op.replay(log[:9].assign(query=range(9)), "ftrl", label="grade").model
    with pytest.raises(ValueError, match="a group has more than 1000000 rows"):
        op.evaluate(model, log, group="query")
