"""`Bandit`: its explorers against their formulas, and the promises."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import onepass as op

EXPLORERS = ["squarecb", "epsilon", "linucb", "thompson"]
ACTIONS = [{"topic": topic} for topic in "abc"]
ASKED = {"user": "b", "age": 0.5}


def small(learner=None, **encoder):
    return op.Pipeline(op.Encoder(bits=12, **encoder), learner or op.AdaGradRegressor())


def new(explore="squarecb", **params):
    learner = small() if explore in ("squarecb", "epsilon") else None
    return op.Bandit(learner, explore, **{"random_state": 0} | params)


def play(bandit, events=400, seed=0, unit=1.0, offset=0.0):
    """Each user mostly likes the topic of the same name. Returns the choices, and their hits."""
    rng = np.random.default_rng(seed)
    choices, hits = [], []
    for _ in range(events):
        liked = int(rng.integers(3))
        context = {"user": "abc"[liked], "age": rng.normal()}
        index, probability = bandit.choose(context, ACTIONS)
        reward = float(rng.random() < (0.9 if index == liked else 0.1))
        bandit.learn_one(context, ACTIONS[index], offset + unit * reward, probability)
        choices.append((index, probability))
        hits.append(index == liked)
    return choices, hits


def trained(explore="squarecb", events=400, **params):
    bandit = new(explore, **params)
    play(bandit, events)
    return bandit


@pytest.mark.parametrize("explore", EXPLORERS)
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-4, 0), (500, -1e4)])
def test_it_finds_each_users_action_whatever_the_unit_of_reward(explore, unit, offset):
    _, hits = play(new(explore), 600, unit=unit, offset=offset)
    assert np.mean(hits[300:]) > 0.88


@pytest.mark.parametrize(
    "name",
    [
        *("AutoRegressor", "AutoClassifier", "FMRegressor", "OnlineGradientBoostingRegressor"),
        *("FTRLClassifier", "SGDRegressor", "MLPRegressor", "KernelRLSRegressor", "RLSRegressor"),
    ],
)
def test_any_learner_can_predict_the_reward(name):
    learner = getattr(op, name)()
    learner.set_params(**{"random_state": 0} if "random_state" in learner.get_params() else {})
    _, hits = play(op.Bandit(small(learner), random_state=0), 1200)
    assert np.mean(hits[800:]) > 0.8


@pytest.mark.parametrize("explore", EXPLORERS)
def test_choices_follow_the_probabilities_that_are_returned(explore):
    policy = trained(explore, 25, epsilon=0.2).freeze()
    expected = policy.probabilities(ASKED, ACTIONS)
    drawn = [policy.choose(ASKED, ACTIONS) for _ in range(4000)]
    assert all(probability == expected[index] for index, probability in drawn)
    assert_allclose(expected.sum(), 1)
    assert_allclose(np.bincount([index for index, _ in drawn]) / 4000, expected, atol=0.025)


def test_squarecb_and_epsilon_greedy_follow_their_formulas():
    rewards = np.random.default_rng(0).normal(size=90) + np.arange(90) % 3
    bandit = new(gamma=0.5)
    for event, reward in enumerate(rewards):
        bandit.learn_one(None, event % 3, reward)
    predicted = bandit.predict_rewards(None, range(3))
    gamma = 0.5 * np.sqrt(3 * 90) / (2 * rewards.std())
    others = 1 / (3 + gamma * (predicted[2] - predicted[:2]))
    assert_allclose(bandit.probabilities(None, range(3)), [*others, 1 - others.sum()])
    bandit.set_params(explore="epsilon", epsilon=0.3)
    assert_allclose(bandit.probabilities(None, range(3)), [0.1, 0.1, 0.8])


@pytest.mark.parametrize("count", [3, 9])
def test_linucb_and_thompson_use_the_posterior_of_ridge_regression(count):
    rng = np.random.default_rng(1)
    X, A = rng.normal(size=(2, 30))
    y = X * A + rng.normal(size=30)
    offered = np.linspace(-2, 2, count)

    def rows(x, a):
        return np.stack(np.broadcast_arrays(x, a, x * a), axis=1)

    mean = rows(X, A).mean(axis=0)
    centred = rows(X, A) - mean
    inverse = np.linalg.inv(centred.T @ centred + np.eye(3))
    weights = inverse @ centred.T @ y
    noise = (np.sum((y - y.mean() - centred @ weights) ** 2) + weights @ weights) / 30

    bandit = op.Bandit(small(op.RLSRegressor(), numeric="raw"), "thompson", alpha=2, random_state=0)
    for x, a, reward in zip(X, A, y, strict=True):
        bandit.learn_one({"x": x}, {"a": a}, reward)
    for x in np.linspace(-0.6, 0.6, 7):
        asked = rows(x, offered) - mean
        predicted, shared = asked @ weights + y.mean(), asked @ inverse @ asked.T + 1 / 30
        leverage = np.diag(shared)
        unit = 2 * np.sqrt(noise + (np.ptp(y) / 2) ** 2 * leverage / (1 + leverage))
        event = {"x": x}, [{"a": a} for a in offered]
        assert_allclose(bandit.predict_rewards(*event), predicted, atol=1e-5)
        draws = rng.multivariate_normal(predicted, shared * np.outer(unit, unit), 20_000)
        wins = np.bincount(draws.argmax(axis=1), minlength=count) / 20_000
        assert_allclose(bandit.set_params(explore="thompson").probabilities(*event), wins, atol=0.1)
        best = np.argmax(predicted + unit * np.sqrt(leverage))
        assert bandit.set_params(explore="linucb").choose(*event) == (best, 1.0)


@pytest.mark.parametrize("explore", ["linucb", "thompson"])
def test_an_untried_action_is_not_written_off_when_rewards_have_no_noise(explore):
    bandit = new(explore)
    rewards = [0, 10, 20]
    for event in range(300):
        index, _ = bandit.choose(None, range(2 if event < 200 else 3))
        bandit.learn_one(None, index, rewards[index])
    assert bandit.probabilities(None, range(3))[2] > 0.9


def test_what_is_learned_of_features_carries_over_to_new_actions():
    rng, bandit = np.random.default_rng(0), new()
    for event in range(1500):
        liked = rng.choice(["x", "y"])
        offered = [{"id": f"{event}-{k}", "kind": rng.choice(["x", "y"])} for k in range(4)]
        index, p = bandit.choose({"kind": liked}, offered)
        bandit.learn_one({"kind": liked}, offered[index], offered[index]["kind"] == liked, p)
    fresh = [{"id": "new", "kind": "x"}, {"id": "newer", "kind": "y"}]
    assert bandit.probabilities({"kind": "x"}, fresh)[0] > 0.95
    assert bandit.probabilities({"kind": "y"}, fresh)[1] > 0.95


def test_actions_come_in_any_container_and_order():
    bandit = trained()
    expected = bandit.probabilities(ASKED, ACTIONS)
    for actions in (pd.DataFrame(ACTIONS), tuple(ACTIONS), iter(ACTIONS)):
        assert_array_equal(bandit.probabilities(ASKED, actions), expected)
    assert_allclose(bandit.probabilities(ASKED, ACTIONS[::-1]), expected[::-1])
    assert bandit.choose(ASKED, ACTIONS[:1]) == (0, 1.0)
    assert_allclose(bandit.probabilities(ASKED, [ACTIONS[1]] * 2), 0.5)

    bare = new()
    for event in range(30):
        bare.learn_one(None, event % 3, event % 3 == 1)
    expected = bare.probabilities(None, [0, 1, 2])
    assert expected.argmax() == 1
    for actions in (range(3), np.arange(3), list(np.arange(3)), [{"action": k} for k in range(3)]):
        assert_array_equal(bare.probabilities({}, actions), expected)


def test_it_is_uniform_until_two_rewards_have_differed():
    bandit = new()
    for _ in range(3):
        assert_allclose(bandit.probabilities(ASKED, ACTIONS), 1 / 3)
        bandit.learn_one(ASKED, ACTIONS[0], 0)


def test_max_weight_weighs_events_by_their_probability():
    bandit = op.Bandit(op.RLSRegressor(), max_weight=4)
    for reward, probability in [(1, 0.5), (0, 1.0), (3, 0.01)]:
        bandit.learn_one(None, "a", reward, probability)
    assert_allclose(bandit.predict_rewards(None, ["a"]), (2 * 1 + 4 * 3) / 7)


@pytest.mark.parametrize("explore", EXPLORERS)
def test_runs_repeat_across_saving_and_pickling(explore, tmp_path):
    bandit = trained(explore, 60)
    bandit.save(tmp_path / "bandit")
    copies = [op.load(tmp_path / "bandit"), pickle.loads(pickle.dumps(bandit))]
    copies += [copy.deepcopy(bandit), trained(explore, 60)]
    assert repr(copies[0]) == repr(bandit)
    expected = play(bandit, 60, seed=1)
    assert all(play(each, 60, seed=1) == expected for each in copies)
    assert clone(bandit).n_events_ == 0
    assert play(new(explore, random_state=1), 60) != play(new(explore), 60)


def test_a_policy_stays_as_it_was_frozen(tmp_path):
    bandit = trained()
    policy = bandit.freeze()
    expected = policy.probabilities(ASKED, ACTIONS)
    play(bandit, 50, seed=2, unit=-1)
    policy.save(tmp_path / "policy")
    for each in (policy, op.load(tmp_path / "policy"), pickle.loads(pickle.dumps(policy))):
        assert isinstance(each, op.Policy)
        assert_array_equal(each.probabilities(ASKED, ACTIONS), expected)
    assert expected.argmax() == 1
    assert not hasattr(policy, "learn_one")


def test_asking_changes_nothing_and_is_safe_beside_learning():
    bandit = trained()
    before = pickle.dumps(bandit._core)
    bandit.probabilities({**ASKED, "late": 1}, [*ACTIONS, {"other": "x"}])
    assert pickle.dumps(bandit._core) == before
    many = [{"topic": f"t{k}"} for k in range(1500)]
    with ThreadPoolExecutor(3) as pool:
        learning = pool.submit(play, bandit, 1500)
        sums = list(pool.map(lambda _: bandit.probabilities(ASKED, many).sum(), range(60)))
    assert len(learning.result()[0]) == bandit.n_events_ - 400
    assert_allclose(sums, 1)


LONG = {"words": [f"w{k}" for k in range(1100)]}
REFUSED = [
    ((ASKED, ACTIONS[0], float("nan")), "finite"),
    ((ASKED, ACTIONS[0], 1e31), "finite"),
    ((ASKED, ACTIONS[0], 1, 0), "above 0 and at most 1"),
    ((ASKED, ACTIONS[0], 1, 1.01), "above 0 and at most 1"),
    ((ASKED, ACTIONS[0], 1, float("nan")), "above 0 and at most 1"),
    (({"day": "01/04/2016"}, {"topic": "a", "price": 2.5}, 1), "day or the month"),
    (({"age": 1.5}, {"day": "01/04/2016"}, 1), "day or the month"),
    (({"user": LONG["words"]}, {"topic": LONG["words"]}, 1), "pairs, the limit"),
]


@pytest.mark.parametrize("events", [0, 20])
@pytest.mark.parametrize(("event", "message"), REFUSED)
def test_a_refused_event_changes_nothing(events, event, message):
    bandit = trained(events=events)
    before = pickle.dumps(bandit._learning())
    with pytest.raises(ValueError, match=message):
        bandit.learn_one(*event)
    assert pickle.dumps(bandit._learning()) == before


@pytest.mark.parametrize(
    ("context", "actions", "message"),
    [
        (ASKED, [], "1 to 100000 actions"),
        (ASKED, range(10**12), "1 to 100000 actions"),
        (ASKED, "abc", "list of dicts"),
        (ASKED, ACTIONS[0], "list of dicts"),
        (ASKED, [ACTIONS[0], None], "action 1 is None"),
        ({"usr": "a"}, ACTIONS, "the context: .*none of the record's keys"),
        (ASKED, [{"topik": "a"}, {"topik": "b"}], "none of the record's keys"),
    ],
)
def test_bad_events_are_named(context, actions, message):
    with pytest.raises((ValueError, TypeError), match=message):
        trained(events=40).choose(context, actions)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"explore": "ucb"}, "explore: unknown variant"),
        ({"epsilon": 2}, "epsilon must be in"),
        ({"gamma": -1}, "gamma must be in"),
        ({"random_state": -1}, "random_state"),
        ({"explore": "linucb", "learner": op.FTRLRegressor()}, "need RLSRegressor"),
        ({"learner": op.Perceptron()}, "cannot predict a reward"),
        ({"learner": op.MiniBatchKMeans()}, "cannot predict a reward"),
        ({"learner": "ftrl"}, "must be a onepass learner"),
        ({"learner": small(history=[op.Count(by="user")])}, "history"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        op.Bandit(**params).choose(ASKED, ACTIONS)


def test_a_classifier_takes_only_rewards_of_0_and_1():
    with pytest.raises(ValueError, match="rewards of 0 and 1"):
        op.Bandit(op.FTRLClassifier()).learn_one(ASKED, ACTIONS[0], 0.5)


@pytest.mark.parametrize("explore", ["squarecb", "linucb"])
def test_memory_is_bounded_and_files_hold_no_values(explore):
    learner = op.RLSRegressor() if explore == "linucb" else None
    bandit, sizes = op.Bandit(small(learner, width=64), explore), []
    for event in range(2000):
        bandit.learn_one({"user": f"secret{event}"}, {"id": f"secret{event % 7}"}, event % 2)
        sizes.append(bandit._core.nbytes)
    assert sizes[500] == sizes[-1]
    assert b"secret" not in pickle.dumps(bandit)


def test_a_damaged_file_is_refused(tmp_path):
    trained(events=10).save(tmp_path / "bandit")
    (tmp_path / "cut").write_bytes((tmp_path / "bandit").read_bytes()[:-1])
    with pytest.raises(ValueError, match="damaged"):
        op.load(tmp_path / "cut")
