"""What a model takes from one log to the next."""

import pickle

import logs
import pytest

import onepass as op

RECORDS = [
    record | {"w": 1 + 9 * (1 - record["click"]), "seen": record["second"] + 500}
    for record in logs.only(logs.events(1200), "site", "price", "second", "click")
]
FIRST, SECOND = RECORDS[:600], RECORDS[600:]


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({"weight": "w"}, "weight w"),
        ({"delay": 50}, "delay 50 rows"),
        ({"time": "second", "delay": "5m"}, "time second, delay 5m"),
        ({"time": "second", "label_time": "seen"}, "time second, label time seen"),
    ],
)
def test_weights_and_late_labels_are_kept(tmp_path, options, shown):
    saved = tmp_path / "m.onepass"
    first = op.replay(FIRST, label="click", save=saved, **options)
    told = op.replay(SECOND, resume=saved, **options)
    for report in (op.replay(SECOND, resume=saved), op.replay(SECOND, first.model)):
        assert (report.metrics, report.options) == (told.metrics, options)
        assert f"Options  {shown}\n" in repr(report)
    assert f"Options  {shown}\n" in logs.onepass("inspect", saved).stdout


@pytest.mark.parametrize(
    ("earlier", "given", "in_force"),
    [
        ({"weight": "w", "delay": 5}, {"delay": 9}, {"weight": "w", "delay": 9}),
        ({"weight": "w", "delay": 5}, {"weight": ""}, {"delay": 5}),
        ({"time": "second", "delay": "5m"}, {"delay": 30}, {"time": "second", "delay": 30}),
        ({"time": "second", "delay": "5m"}, {"time": ""}, {}),
        ({"delay": 5}, {"time": "second", "label_time": "seen"}, None),
    ],
)
def test_given_options_override(earlier, given, in_force):
    model = op.replay(FIRST, label="click", **earlier).model
    assert op.replay(SECOND, model, **given).options == (given if in_force is None else in_force)


def test_kept_options_that_cannot_hold_are_named():
    weighted = op.replay(FIRST, label="click", weight="w").model
    with pytest.raises(ValueError, match=r'weight, which the model keeps .*"": there is no column'):
        op.replay(logs.only(SECOND, "site", "click"), weighted)
    late = op.replay(FIRST, label="click", delay=5).model
    with pytest.raises(ValueError, match="learned with different options"):
        op.compare(SECOND, {"a": weighted, "b": late})


def test_the_weights_of_a_format_are_not_asked_of_the_next_log(tmp_path):
    (tmp_path / "a.vw").write_text("1 2 | a\n-1 | b\n")
    assert op.replay(tmp_path / "a.vw").options == {}


@pytest.mark.parametrize("learner", ["adagrad", "tree", "sgd", "bagging"])
def test_a_binary_model_refuses_a_third_label(tmp_path, learner):
    saved, X = tmp_path / "m.onepass", logs.only(SECOND[:3], "site", "price")
    rows = logs.only(FIRST, "site", "price", "click")
    trained = op.replay(rows, learner, label="click", task="binary", bits=10, save=saved).model
    resumed = op.replay(rows, resume=saved).model
    for model in (trained, op.load(saved), pickle.loads(pickle.dumps(trained)), resumed):
        before = pickle.dumps(model._core)
        for method, arguments in [
            (model.learn_one, (X[0], 2)),
            (model.partial_fit, (X, [0, 1, 2])),
            (model.partial_fit, (X, [0, 1, 1], [0, 1, 2])),
            (model.progressive, (X, [0, -1, 1])),
        ]:
            with pytest.raises(ValueError, match='trained with task="binary"'):
                method(*arguments)
        assert pickle.dumps(model._core) == before

    later = [record | {"click": 2 * record["click"]} for record in rows]
    with pytest.raises(ValueError, match='"2" is neither of the classes 0 and 1'):
        op.replay(later, resume=saved)
    assert op.replay(later, resume=saved, on_error="skip").classes == [0, 1]
    opened = op.replay(later, resume=saved, task="multiclass")
    assert opened.classes == [0, 1, 2]
    with pytest.raises(ValueError, match="cannot be binary"):
        op.replay(rows, opened.model, task="binary")
