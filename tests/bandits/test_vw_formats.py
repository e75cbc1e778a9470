"""Vowpal Wabbit's three formats of logged decisions."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import onepass as op


def events(count, most=5):
    """Each has a user, its own actions, the position of the one taken, and a reward."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        offered = [f"a{k}" for k in rng.permutation(6)[: rng.integers(2, most + 1)]]
        user, taken = int(rng.integers(3)), int(rng.integers(len(offered)))
        yield f"u{user}", offered, taken, float(offered[taken] == f"a{user}")


def as_paragraph(user, offered, taken, reward):
    label = f"0:{-reward}:{1 / len(offered)} "
    lines = [f"{label * (k == taken)}|a {name}" for k, name in enumerate(offered)]
    return "\n".join([f"shared |u {user}", *lines, "", ""])


def as_line(user, offered, taken, reward):
    label = f":{-reward}:{1 / len(offered)}"
    words = [f"{int(name[1]) + 1}{label * (k == taken)}" for k, name in enumerate(offered)]
    return f"{' '.join(words)} |u {user}\n"


def as_json(user, offered, taken, reward):
    context = {"_multi": [{"_id": name, "_tag": "x"} for name in offered], "user": user}
    label = {"_label_cost": -reward, "_label_probability": 1 / len(offered), "_labelIndex": taken}
    return json.dumps({"c": context, **label, "EventId": user}) + "\n"


def replayed(tmp_path, text, name="log", model=None, **options):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return op.replay(tmp_path / name, model, bits=12, **options)


@pytest.mark.parametrize("spell", [as_paragraph, as_line, as_json])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_format_is_detected_and_its_costs_become_rewards(tmp_path, spell, newline):
    log = list(events(6000))
    text = "".join(spell(*event) for event in log).replace("\n", newline).rstrip()
    report = replayed(tmp_path, text, threads=3)
    assert (report.rows, report.actions, report.supported) == (6000, 5, True)
    assert report.metrics["logged_reward"] == pytest.approx(np.mean([event[3] for event in log]))
    best = np.mean([f"a{user[1]}" in offered for user, offered, _, _ in log])
    assert best - 0.05 < report.metrics["dr"] < best + 0.03


def test_dsjson_teaches_what_its_dicts_would(tmp_path):
    log, own = list(events(300)), op.Bandit(op.Pipeline(op.Encoder(bits=12), op.AdaGradRegressor()))
    for user, offered, taken, reward in log:
        own.learn_one({"user": user}, {"_id": offered[taken]}, reward)
    report = replayed(tmp_path, "".join(as_json(*event) for event in log), predictions=True)
    asked = {"user": "u1"}, [{"_id": f"a{k}"} for k in range(6)]
    assert_array_equal(report.model.probabilities(*asked), own.probabilities(*asked))
    assert list(report.predictions["id"]) == [event[0] for event in log]


def test_a_bandit_that_learned_text_chooses_for_dicts(tmp_path):
    model = replayed(tmp_path, "".join(as_paragraph(*event) for event in events(1000))).model
    offered = [{"a": {f"a{k}": 1}} for k in range(6)]
    assert model.probabilities({"u": {"u2": 1}}, offered).argmax() == 2


def test_the_units_of_ready_made_features_do_not_matter(tmp_path):
    rng = np.random.default_rng(0)
    log = list(zip(rng.normal(size=2000), rng.integers(2, size=2000), strict=True))
    for unit in (1e-3, 1, 1e4):
        text = "".join(f"{a + 1}:{-int((x > 0) == a)}:0.5 | x:{x * unit}\n" for x, a in log)
        assert replayed(tmp_path, text).metrics["dr"] > 0.9


def test_events_may_lack_a_context_or_a_label(tmp_path):
    text = "| a\n0:2:0.5 'tag| b\n\n\n \nshared| s\n| a\n| b\n| c\n\n0:-1:0.25| a\n| b\n"
    report = replayed(tmp_path, text, model="uniform")
    assert (report.rows, report.unlabelled, report.metrics["ips"]) == (3, 1, (-2 + 2) / 2)
    report = replayed(tmp_path, "1:2:0.5 | a\n| b\n2:-1:0.25 | c\n", model="uniform")
    assert (report.rows, report.unlabelled, report.actions, report.metrics["ips"]) == (3, 1, 2, 0)


def test_dsjson_weighs_dropped_events_and_passes_over_those_to_skip(tmp_path):
    hit, miss = (json.loads(as_json("u", ["a", "b"], 0, reward)) for reward in (1, 0))
    lines = [hit | {"pdrop": 0.75}, miss, miss | {"_skipLearn": True}]
    report = replayed(tmp_path, "\n".join(map(json.dumps, lines)))
    assert (report.unlabelled, report.metrics["logged_reward"]) == (1, pytest.approx(0.8))


GOOD = next(events(1))
WHOLE = json.loads(as_json(*GOOD))
BAD = [
    (as_paragraph, "0:1:0 | a\n| b\n\n", "propensity"),
    (as_paragraph, "0:1:0.5 | a\n0:1:0.5 | b\n\n", "more than one action with a cost"),
    (as_paragraph, "0:1:0.5 | a\nshared | b\n\n", "shared line must be the first"),
    (as_paragraph, "shared | b\n\n", "no actions"),
    (as_paragraph, "0:1:0.5 | a\nb\n\n", r"no \|"),
    (as_paragraph, "0:1:0.5 | a\n| \xff\n\n", "UTF-8"),
    (as_line, "1:1:1.5 | a\n", "propensity"),
    (as_line, "1:1 | a\n", "expected action:cost:probability"),
    (as_line, "1:inf:0.5 | a\n", "reward"),
    (as_json, json.dumps(WHOLE | {"_labelIndex": 9}) + "\n", "not one of the event's"),
    (as_json, json.dumps(WHOLE | {"_label_probability": None}) + "\n", "propensity is missing"),
    (as_json, json.dumps(WHOLE | {"_label_cost": "1"}) + "\n", "not a number"),
    (as_json, json.dumps(WHOLE | {"c": {"_multi": []}}) + "\n", "no actions"),
    (as_json, json.dumps(WHOLE)[:-3] + "\n", "not JSON"),
]


@pytest.mark.parametrize(("spell", "bad", "cause"), BAD)
def test_a_bad_event_is_named_and_skipped_whole(tmp_path, spell, bad, cause):
    good = spell(*GOOD)
    text, line = (good + bad + good).encode("latin-1"), good.count("\n") + 1
    with pytest.raises(ValueError, match=f"line {line}: .*{cause}"):
        replayed(tmp_path, text)
    report = replayed(tmp_path, text, on_error="skip")
    assert (report.skipped, report.metrics) == (1, replayed(tmp_path, good * 2).metrics)


def test_other_logs_are_not_mistaken_for_decisions(tmp_path):
    assert replayed(tmp_path, "shared | a\nprivate | b\n", "rooms.vw", "ftrl").task == "binary"
    model = op.replay([{"x": 1, "y": 1}, {"x": 2, "y": 0}], "ftrl", label="y").model
    (tmp_path / "cb").write_text(as_line(*GOOD))
    with pytest.raises(ValueError, match="only a bandit takes"):
        op.predict(model, tmp_path / "cb", tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("cb_load.dat", "--cb_explore_adf"),
        ("cb_test.ldf", "--cb_explore_adf"),
        ("dsjson_cb.json", "--cb_explore_adf --dsjson"),
        ("rcv1_raw_cb_small.vw.gz", "--cb_explore 2"),
    ],
)
def test_the_uniform_policys_ips_is_minus_vowpal_wabbits_loss(data_dir, name, flags):
    vw = pytest.importorskip("vowpalwabbit")
    path = data_dir / "bandit" / name
    peer = vw.Workspace(f"-d {path} {flags} --epsilon 1 --quiet")
    report = op.evaluate("uniform", path)
    assert report.rows == peer.get_weighted_examples()
    total = report.metrics["ips"] * (report.rows - report.unlabelled)
    assert total == pytest.approx(-peer.get_sum_loss(), rel=1e-6)
