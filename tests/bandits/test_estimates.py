"""Replaying logged actions: the estimates, their intervals, the options and the reports."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from logs import onepass
from numpy.testing import assert_allclose, assert_array_equal

import onepass as op

ROLES = {"label": "click", "action": "arm", "propensity": "p"}
FLAGS = ["--label", "click", "--action", "arm", "--propensity", "p"]
# By user and arm: the chance of a click, and that of being shown.
RATES = np.array([[0.5, 0.1, 0.2], [0.05, 0.4, 0.1]])
LOGGING = np.array([[0.1, 0.8, 0.1], [0.6, 0.1, 0.3]])
ARMS = [{"arm": arm} for arm in range(3)]


def logged(rows=2000, seed=0, rates=RATES):
    rng = np.random.default_rng(seed)
    user = rng.integers(2, size=rows)
    arm = (rng.random((rows, 1)) > LOGGING[user].cumsum(axis=1)).sum(axis=1)
    click = (rng.random(rows) < rates[user, arm]).astype(int)
    users = np.array(["ann", "bob"])[user]
    return pd.DataFrame({"user": users, "arm": arm, "p": LOGGING[user, arm], "click": click})


def bandit(explore="squarecb", **params):
    learner = op.RLSRegressor() if explore in ("linucb", "thompson") else op.AdaGradRegressor()
    encoder = op.Encoder(bits=12, categorical=["arm"])
    return op.Bandit(op.Pipeline(encoder, learner), explore, **{"random_state": 0} | params)


@pytest.fixture(scope="module")
def policy():
    return op.replay(logged(seed=999), bandit("epsilon", epsilon=0.3), **ROLES).model.freeze()


def doubly_robust(w, y, r, expected):
    """Predictions are drawn towards the mean reward, by least squares on the earlier events."""
    mean = y.expanding().mean().shift()
    plain, correction = w * (y - mean), expected - mean - w * (r - mean)
    share = (-(plain * correction).cumsum() / (correction**2).cumsum()).shift().clip(0, 1).fillna(1)
    return (mean + plain + share * correction).fillna(expected + w * (y - r)).mean()


@pytest.mark.parametrize("explore", ["squarecb", "thompson"])
def test_a_replay_is_the_plain_loop_and_the_formulas(explore):
    log, own = logged(600), bandit(explore)
    log["count"] = 1.0
    terms = []
    for row in log.to_dict("records"):
        event = {"user": row["user"]}, ARMS
        pi, r = own.probabilities(*event), own.predict_rewards(*event)
        terms.append([pi[row["arm"]], r[row["arm"]], pi @ r])
        own.learn_one(event[0], ARMS[row["arm"]], row["click"], row["p"])
    pi, r, expected = np.transpose(terms)
    w, y = pi / log["p"], log["click"]

    report = op.replay(
        log, bandit(explore), **ROLES, actions=range(3), weight="count", predictions=True
    )
    assert_allclose(report.predictions, terms, atol=1e-9)
    assert report.metrics == pytest.approx(
        {
            "ips": np.mean(w * y),
            "snips": np.sum(w * y) / w.sum(),
            "dr": doubly_robust(w, y, r, expected),
            "logged_reward": y.mean(),
            "effective_sample_size": w.sum() ** 2 / np.sum(w**2),
            "mean_weight": w.mean(),
            "largest_weight": w.max(),
        }
    )
    assert_array_equal(report.model.probabilities(*event), own.probabilities(*event))
    assert_array_equal(report.model.probabilities(event[0], range(3)), own.probabilities(*event))


@pytest.mark.parametrize("scale", [1, 0.1])
def test_estimates_are_unbiased_and_their_intervals_cover_the_value(policy, scale):
    pi = np.array([policy.probabilities({"user": user}, ARMS) for user in ("ann", "bob")])
    value = scale * np.sum(pi * RATES) / 2
    reports = [
        op.evaluate(policy, logged(2000, seed, scale * RATES), threads=1) for seed in range(200)
    ]
    for key in ("ips", "snips", "dr"):
        found = np.array([report.metrics[key] for report in reports])
        low, high = np.transpose([report.intervals[key] for report in reports])
        assert abs(found.mean() - value) < 3 * found.std() / np.sqrt(200)
        assert 0.91 <= np.mean((low <= value) & (value <= high)) <= 0.99


def width(report, estimate):
    return np.diff(report.intervals[estimate])[0]


def test_a_bad_model_of_rewards_does_not_spoil_the_robust_estimate(policy):
    report = op.evaluate(policy, logged(5000, rates=RATES / 50))
    assert width(report, "dr") < 1.2 * width(report, "ips")


def test_a_good_model_of_rewards_sharpens_it():
    log = logged(3000)
    log["click"] += 20 * (log["user"] == "ann")
    report = op.replay(log, bandit(), **ROLES, warmup=500)
    assert width(report, "dr") < 0.7 * width(report, "snips")


def test_a_saved_bandit_is_compared_as_its_policy(tmp_path, policy):
    policy.save(path := tmp_path / "shipped.onepass")
    board = op.compare(logged(), ["uniform", path], **ROLES)
    assert board[str(path)].metrics == op.evaluate(policy, logged()).metrics


def test_every_container_and_thread_count_gives_the_same_bits(tmp_path):
    log = logged(12_000)
    log.to_csv(tmp_path / "log.csv", index=False)
    log.to_parquet(tmp_path / "log.parquet")
    log.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    expected = op.replay(log, bandit(), **ROLES, threads=1).metrics
    for source in (iter(log.to_dict("records")), *tmp_path.iterdir()):
        assert op.replay(source, bandit(), **ROLES, threads=3).metrics == expected


def test_bandits_are_compared_in_one_pass_with_a_paired_interval():
    models = {"uniform": "uniform", "own": bandit(), "twin": bandit(), "ftrl": op.FTRLClassifier()}
    board = op.compare(logged(6000), models, **ROLES, bits=12)
    assert board["own"].metrics == op.replay(logged(6000), bandit(), **ROLES).metrics
    assert (board.ranked_by, list(board)[-1]) == ("dr", "uniform")
    gap = board.difference("own", "uniform")
    assert gap.low < 0.45 - RATES.mean() < gap.high + 0.02 and gap.low > 0.1
    assert board.difference("own", "twin", "ips") == (0, 0, 0)
    assert list(board.to_frame().index) == list(board)
    assert "Best" in repr(board)


def test_a_row_of_weight_two_counts_twice(policy):
    log = logged(300).assign(n=np.arange(300) % 3)
    weighted = op.evaluate(policy, log, weight="n").metrics
    repeated = op.evaluate(policy, log.loc[log.index.repeat(log["n"])].drop(columns="n")).metrics
    for key in ("ips", "snips", "logged_reward"):
        assert weighted[key] == pytest.approx(repeated[key])
    # A row's second copy is judged after the first has moved the trust in the predictions.
    assert weighted["dr"] == pytest.approx(repeated["dr"], abs=0.01)


def test_warm_up_rows_are_learned_and_not_counted():
    log = logged(500)
    report = op.replay(log, bandit(), **ROLES, warmup=200)
    assert report.metrics["logged_reward"] == pytest.approx(log["click"][200:].mean())
    assert report.model.n_events_ == 500


def test_a_table_gives_actions_their_features_and_offers_unseen_ones():
    items = pd.DataFrame({"arm": [2, 1, 0, 3], "colour": ["red", "blue", "green", "green"]})
    report = op.replay(logged(), bandit(), **ROLES, actions=items)
    assert report.actions == 4
    assert [column["name"] for column in report.action_columns] == ["arm", "colour"]
    rewards = report.model.predict_rewards({"user": "ann"}, items)
    assert rewards[3] > rewards[:2].max()
    uniform = op.evaluate("uniform", logged(), **ROLES, actions=items)
    assert uniform.metrics["mean_weight"] == pytest.approx(0.75, abs=0.05)
    assert "actions that the log hardly has" in uniform.doubts[0]


def test_an_action_that_comes_late_is_offered_only_after_its_first_event():
    log = pd.DataFrame({"arm": ["a"] * 10_000 + ["b", "b"], "p": 0.5, "click": 1})
    report = op.replay(log, "uniform", **ROLES, predictions=True, bits=4)
    assert list(report.predictions["probability"][-3:]) == [1, 0, 0.5]
    assert report.model.n_events_ == 10_002
    assert any("1 of the 2 actions first came late" in note for note in report.notes)


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        (lambda log: log.head(60), "effective sample size"),
        (lambda log: log.assign(p=1.0), "never explored"),
        (lambda log: log.assign(p=log["p"] / 2), "propensities are too small"),
        (lambda log: log.assign(click=0), "same reward"),
        (lambda log: log.assign(click=(log.index == 7).astype(int)), "a handful of events"),
        (lambda log: log.assign(click=None), "no event that counts has a reward"),
    ],
)
def test_it_says_when_the_log_cannot_support_an_estimate(change, doubt):
    assert op.evaluate("uniform", logged(), **ROLES).supported
    report = op.evaluate("uniform", change(logged()), **ROLES)
    assert not report.supported
    assert doubt in report.notes[0]
    assert "cannot support" in repr(report)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *((f"ann,1,{p},1", "propensity") for p in ("0", "-0.1", "1.5", "", "nan", "inf", "high")),
        ("ann,1,0.5,yes!", "reward"),
        ("ann,1,0.5,inf", "reward"),
        ("ann,,0.5,1", "action is missing"),
        ("ann,7,0.5,1", "not in the table"),
    ],
)
def test_bad_rows_are_named_or_skipped(tmp_path, line, cause):
    text = logged(50).to_csv(index=False)
    (tmp_path / "log.csv").write_text(f"{text}{line}\nann,1,0.5,\n")
    options = {**ROLES, "actions": [0, 1, 2]}
    with pytest.raises(ValueError, match=f"line 52: .*{cause}"):
        op.replay(tmp_path / "log.csv", bandit(), **options)
    report = op.replay(tmp_path / "log.csv", bandit(), **options, on_error="skip")
    assert (report.rows, report.skipped, report.unlabelled) == (51, 1, 1)
    assert report.metrics == op.replay(logged(50), bandit(), **options).metrics


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"propensity": None}, "needs the probability"),
        ({"action": None}, "column of actions"),
        ({"label": None}, "column of rewards"),
        ({"action": "arms"}, 'action: .*"arm"'),
        ({"propensity": "click"}, "two roles"),
        ({"propensity": 1.5}, "at most 1"),
        ({"ignore": ["usr"]}, "ignore: "),
        ({"delay": 5}, "delay=... does not apply"),
        ({"rank_by": "auc"}, "no metric to rank bandits"),
        ({"actions": [0, 1, 1]}, "same"),
        ({"actions": []}, "empty"),
        ({"actions": [{"id": 0}]}, "the table of actions"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        op.replay(logged(50), bandit(), **ROLES | options)


def test_one_propensity_may_stand_for_a_column():
    log = logged(200).assign(p=0.25)
    constant = op.evaluate("uniform", log.drop(columns="p"), **ROLES | {"propensity": 0.25})
    assert constant.metrics == op.evaluate("uniform", log, **ROLES).metrics


def test_a_policy_refuses_a_log_that_lacks_its_columns(policy):
    with pytest.raises(ValueError, match="lacks a column"):
        op.evaluate(policy, logged(50).drop(columns="user"))
    renamed = op.evaluate(policy, logged().rename(columns={"arm": "shown"}), action="shown")
    assert renamed.metrics == op.evaluate(policy, logged()).metrics


@pytest.mark.parametrize("actions", [None, [0, 1, 2]])
def test_a_bandit_that_met_bare_values_is_judged_on_any_column(actions):
    bare, named = bandit(), bandit()
    for user, arm, p, click in logged(200).to_numpy():
        bare.learn_one({"user": user}, arm, click, p)
        named.learn_one({"user": user}, {"arm": arm}, click, p)
    found = [op.evaluate(each, logged(seed=1), **ROLES, actions=actions) for each in (bare, named)]
    assert found[0].metrics["dr"] == pytest.approx(found[1].metrics["dr"], abs=0.01)


def test_classes_are_replayed_as_the_loop_that_sees_only_its_own_rewards():
    log = logged(800)[["user", "arm"]]
    own, classes, earned = bandit(), [{"arm": arm} for arm in log["arm"].unique()], []
    for user, arm in log.to_numpy():
        index, p = own.choose({"user": user}, classes)
        earned.append(classes[index]["arm"] == arm)
        own.learn_one({"user": user}, classes[index], earned[-1], p)
    report = op.replay(log, bandit(), label="arm", predictions=True)
    assert list(report.predictions["reward"]) == earned
    assert list(report.predictions["action"] == log["arm"]) == earned
    assert report.metrics == pytest.approx({"reward": np.mean(earned)})
    board = op.compare(log, ["uniform", "linucb", "squarecb"], label="arm", bits=12)
    assert list(board)[-1] == "uniform"


def test_reports_keep_text_as_text_and_can_be_kept(tmp_path):
    name = "<b>\x1b[31m$x$"
    log = logged().rename(columns={"user": name})
    board = op.compare(log, {name: bandit(), "u": "uniform"}, **ROLES, report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "<b>" not in page and "\x1b" not in page + repr(board)
    assert page.count("<img") == 2 and "doubly robust" in page
    report = pickle.loads(pickle.dumps(board[name]))
    assert json.loads(json.dumps(report.to_dict()))["metrics"] == board[name].metrics
    assert tuple(report.to_frame().loc["dr", ["low", "high"]]) == report.intervals["dr"]
    assert report.to_frame("curve")["dr"].iloc[-1] == report.metrics["dr"]


def test_the_commands_learn_resume_evaluate_and_inspect(tmp_path):
    days = [logged(500, seed) for seed in range(3)]
    for day, log in enumerate(days):
        log.to_csv(tmp_path / f"{day}.csv", index=False)

    def run(*words):
        done = onepass(*words, "--json", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    start = ["--model", "epsilon", "--set", "epsilon=0.2", "--bits", "12", "--save", "b"]
    run("replay", "0.csv", *FLAGS, *start)
    assert run("replay", "0.csv", "1.csv", "--resume", "b", "--save", "b")["rows"] == 500
    whole = op.replay(days[:2], bandit("epsilon", epsilon=0.2), **ROLES).model
    assert run("evaluate", "b", "2.csv")["metrics"] == op.evaluate(whole, days[2]).metrics
    assert (
        "has learned this log before" in op.evaluate(tmp_path / "b", tmp_path / "1.csv").notes[-1]
    )
    assert run("inspect", "b")["rows_learned"] == 1000


def test_the_uniform_policy_is_estimated_from_the_open_bandit_thompson_log(data_dir):
    folder = data_dir / "bandit"
    roles = {"label": "click", "action": "item_id", "propensity": "propensity_score"}
    report = op.evaluate("uniform", folder / "obd-men-bts.csv.gz", **roles)
    log = pd.read_csv(folder / "obd-men-bts.csv.gz")
    assert report.metrics["ips"] == pytest.approx(
        np.mean(log["click"] / 34 / log["propensity_score"])
    )
    own_rate = pd.read_csv(folder / "obd-men-random.csv.gz")["click"].mean()
    for key in ("ips", "snips", "dr"):
        low, high = report.intervals[key]
        assert low < own_rate < high < report.metrics["logged_reward"]
