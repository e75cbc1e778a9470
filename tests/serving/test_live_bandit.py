"""A bandit inside `Live`, and the log that it writes."""

import datetime
import json
import pickle
import random

import pytest

import onepass as op

ACTIONS = [{"topic": topic, "price": 1.5 + at} for at, topic in enumerate("abc")]


def bandit():
    return op.Bandit(op.Pipeline(op.Encoder(bits=12), op.AdaGradRegressor()), random_state=0)


def contexts(count):
    draw = random.Random(0)
    for _ in range(count):
        yield {
            "likes": draw.choice("abc"),
            "age": draw.randrange(18, 80) + 0.5,
            "tags": ["x", draw.choice("yz")],
            "device": {"os": draw.choice(["ios", "android"]), "new": draw.random() < 0.5},
            "day": datetime.date(2024, 1, draw.randint(1, 28)),
            "gap": None,
        }


def reward(context, index):
    return float(ACTIONS[index]["topic"] == context["likes"])


def test_it_gives_the_choices_of_a_plain_loop_across_restarts(tmp_path):
    plain, live, decisions = bandit(), op.Live(bandit(), 5, 0, hold_labels=True), []
    for row, context in enumerate(contexts(400)):
        if row > 5:
            earlier, index, probability = decisions[row - 6]
            plain.learn_one(earlier, ACTIONS[index], reward(earlier, index), probability)
        choice = plain.choose(context, ACTIONS)
        decisions.append((context, *choice))
        assert live.choose(row, context, ACTIONS) == live.choose(row, context, ACTIONS) == choice
        if reward(context, choice[0]):
            assert live.feedback(row, 1)
        if row % 150 == 2:
            live.save(tmp_path / "live")
            live = op.load(tmp_path / "live")
    live.flush()
    for earlier, index, probability in decisions[-6:]:
        plain.learn_one(earlier, ACTIONS[index], reward(earlier, index), probability)
    rewards = [reward(context, index) for context, index, _ in decisions]
    assert live.metrics == live.recent == {"reward": pytest.approx(sum(rewards) / len(rewards))}
    assert live.metrics["reward"] > 0.5
    assert live.model.choose(context, ACTIONS) == plain.choose(context, ACTIONS)
    watched = op.Watcher(tmp_path / "live").current()
    saved = op.load(tmp_path / "live").freeze()
    assert list(watched.probabilities(context, ACTIONS)) == list(
        saved.probabilities(context, ACTIONS)
    )


def test_the_log_has_each_decision_once(tmp_path):
    log = tmp_path / "decisions.json"
    live = op.Live(bandit(), log=log)
    first, second = (live.choose(name, {"tags": ["x", "y"]}, ["a", "b"]) for name in ('"1"\n', 2))
    live.feedback(2, 2.5)
    live.feedback(2, 1)
    live.flush()
    rewarded, expired = map(json.loads, log.read_text().splitlines())
    assert (rewarded["_labelIndex"], rewarded["_label_probability"]) == second
    assert (rewarded["EventId"], rewarded["_label_cost"]) == ("2", -2.5)
    assert rewarded["c"] == {"tags": ["x", "y"], "_multi": [{"action": "a"}, {"action": "b"}]}
    assert (expired["EventId"], expired["_labelIndex"]) == ('"1"\n', first[0])
    assert "_label_cost" not in expired


def test_a_replay_of_the_log_gives_the_same_bandit(tmp_path):
    log = tmp_path / "decisions.json"
    live = op.Live(bandit(), 5, 0, log=log)
    for row, context in enumerate(contexts(400)):
        index, _ = live.choose(row, context, ACTIONS)
        if reward(context, index):
            live.feedback(row, 1)
    live.flush()
    report = op.replay(log, bandit())
    assert report.rows == 400
    assert report.metrics["logged_reward"] == pytest.approx(live.metrics["reward"], abs=0.005)
    assert report.model.predict_rewards(context, ACTIONS) == pytest.approx(
        live.model.predict_rewards(context, ACTIONS)
    )


def test_a_file_does_not_name_the_log(tmp_path):
    live = op.Live(bandit(), log=tmp_path / "first.json")
    live.choose(0, None, ["a", "b"])
    live.save(path := tmp_path / "live")
    assert b"first.json" not in path.read_bytes()
    with pytest.warns(UserWarning, match="wrote a log"):
        op.load(path)
    op.Live.load(path, tmp_path / "second.json").feedback(0, 1)
    assert len((tmp_path / "second.json").read_text().splitlines()) == 1


def test_refusals_change_nothing():
    live = op.Live(op.Bandit(op.FTRLClassifier(), random_state=0))
    live.choose(0, None, ["a", "b"])
    before = pickle.dumps(live)
    for call, message in [
        (lambda: live.feedback(0, 0.5), "rewards of 0 and 1"),
        (lambda: live.feedback(0, 1, weight=2), "no weight"),
        (lambda: live.choose(1, None, []), "actions"),
        (lambda: live.predict(1, {}), "call choose"),
        (lambda: op.Live(bandit(), "1h", float("inf")), "finite"),
        (lambda: op.Live(bandit().freeze()), "frozen"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert pickle.dumps(live) == before
