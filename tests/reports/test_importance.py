"""Which columns and values matter, for any model."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from logs import onepass

import onepass as op

ROWS = 30_000
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "order": [f"o{row}" for row in range(ROWS)],
        "shop": RNG.choice([f"shop {n}" for n in range(200)], ROWS),
        "noise": RNG.normal(size=ROWS),
        "plan": RNG.choice(["free", "plus", "team", "trial"], ROWS),
        "age": RNG.normal(size=ROWS),
    }
)
SCORE = 2 * TABLE.age + 3 * (TABLE.plan == "team")
NOISY = SCORE + RNG.logistic(size=ROWS)
TARGETS = {
    "binary": NOISY > 1,
    "rare": NOISY > 8,
    "classes": np.array(["low", "mid", "top"])[np.digitize(NOISY, [-1, 2])],
    "quantity": SCORE + RNG.normal(size=ROWS),
}


def replayed(target, model=None, **options):
    log = TABLE.assign(y=TARGETS[target])
    return op.replay(log, model, label="y", **{"categorical": ["order", "shop"]} | options)


@pytest.mark.parametrize(
    ("target", "model"),
    [
        *(("binary", model) for model in (None, "ftrl", "sgd", "nb", "tree", "mlp", "bagging")),
        *(("rare", model) for model in (None, "nb")),
        *(("classes", model) for model in (None, "tree", "perceptron")),
        *(("quantity", model) for model in (None, "rls", "mlp")),
    ],
)
def test_the_columns_that_carry_the_signal_lead(target, model):
    importance = replayed(target, model).importance
    assert set(list(importance)[:2]) == {"age", "plan"} and set(importance) == set(TABLE)
    assert max(importance[name] for name in ("order", "shop", "noise")) < importance["plan"] / 2


def test_the_figures_are_those_of_the_true_model():
    report = replayed("quantity", "rls", categorical=[], ignore=["order", "shop"])
    # Shuffling adds twice a term's variance to the squared error, which is 1 without.
    assert report.importance["age"] == pytest.approx(np.sqrt(1 + 2 * 4) - 1, rel=0.1)
    assert report.importance["plan"] == pytest.approx(np.sqrt(1 + 2 * 9 * 3 / 16) - 1, rel=0.1)
    values = {(own["column"], own["value"]): own for own in report.strongest_values}
    assert values["plan", "team"]["effect"] == pytest.approx(3 * 3 / 4, abs=0.15)
    assert values["plan", "team"]["share"] == pytest.approx(1 / 4, abs=0.04)
    highest = max((own for own in values.values()), key=lambda own: own["effect"])
    assert highest["value"].endswith("or more") and highest["effect"] == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize("model", ["ftrl", "sgd"])
@pytest.mark.parametrize("positive", [True, False])
def test_effects_are_for_the_positive_class(model, positive):
    values = replayed("binary", model, positive=positive).strongest_values
    assert next(own["effect"] > 0 for own in values if own["value"] == "team") == positive


def test_of_several_classes_a_value_names_the_one_it_favours():
    values = replayed("classes").strongest_values
    assert next(own["label"] for own in values if own["value"] == "team") == "top"


def test_neither_threads_nor_container_nor_rivals_change_it(tmp_path):
    log = TABLE.assign(y=TARGETS["rare"])
    log.to_csv(tmp_path / "log.csv", index=False)
    report = op.replay(log, "ftrl", label="y", threads=1)
    board = op.compare(tmp_path / "log.csv", ["nb", "ftrl"], label="y")
    assert board["ftrl"].importance == pytest.approx(report.importance)
    printed = onepass("replay", tmp_path / "log.csv", "--label=y", "--model=ftrl", "--importance")
    assert printed.stdout.splitlines()[-4:] == repr(board["ftrl"]).splitlines()[-4:]
    words = ["replay", tmp_path / "log.csv", "--label=y", "--model=ftrl", "--importance", "--json"]
    assert json.loads(onepass(*words).stdout)["importance"] == board["ftrl"].importance


@pytest.mark.parametrize("model", ["ftrl", "nb"])
def test_no_identifier_or_rare_value_reaches_a_file(tmp_path, model):
    group = RNG.integers(0, 4, (2, ROWS))
    log = pd.DataFrame({"y": group.sum(axis=0) + RNG.normal(size=ROWS) > 3})
    log["customer"] = [f"secret {n}" for n in group[0]]
    log["note"] = [f"secret{n}@example.org" if n else "none given" for n in group[1]]
    log["job"] = [f"secret {row}" if row % 50 == 0 else "clerk" for row in range(ROWS)]
    files = {name: tmp_path / name for name in ("save", "report", "checkpoint")}
    report = op.replay(log, model, label="y", **files)
    pickled = pickle.dumps(report)
    assert all(
        b"secret" not in data for data in (pickled, *(f.read_bytes() for f in files.values()))
    )
    assert set(list(pickle.loads(pickled).importance)[:2]) == {"customer", "note"}
    assert "none given" in files["report"].read_text()


def test_ready_made_quantities_are_columns(tmp_path):
    rows = zip(TARGETS["binary"], TABLE.age, TABLE.noise, TABLE.plan, strict=True)
    lines = (
        f"{y:d} |f age:{age:.3f} noise:{noise:.3f} |plan {plan}\n" for y, age, noise, plan in rows
    )
    (tmp_path / "log.vw").write_text("".join(lines))
    report = op.replay(tmp_path / "log.vw")
    assert list(report.importance)[:2] == ["f.age", "plan"]
    assert "team" in [own["value"] for own in report.strongest_values]


def test_without_labels_it_is_what_moves_the_output():
    log = pd.DataFrame({"flat": 1.0, "side": RNG.choice([-5, 5], 3000) + RNG.normal(size=3000)})
    importance = op.replay(log, op.MiniBatchKMeans(2, random_state=0), numeric="raw").importance
    assert importance == pytest.approx({"side": 0.5, "flat": 0}, abs=0.06)


@pytest.mark.parametrize("rows", [300, 1025, 4100])
def test_a_short_log_has_it_too(rows):
    log = TABLE.assign(y=TARGETS["quantity"])[:rows]
    assert next(iter(op.replay(log, label="y").importance)) == "age"


@pytest.mark.parametrize(
    "options", [{"delay": 500}, {"update_every": 700}, {"warmup": 20_000}, {"negative_rate": 0.1}]
)
def test_every_kind_of_replay_has_it(options):
    assert list(replayed("binary", "ftrl", **options).importance)[:2] == ["age", "plan"]


def test_a_fixed_model_is_judged_on_the_log_at_hand():
    model = replayed("binary", "ftrl").model
    later = TABLE.assign(y=(TABLE.plan == "team") ^ (RNG.random(ROWS) < 0.1))
    importance = op.evaluate(model, later).importance
    assert importance["plan"] > 0.3 and abs(importance["age"]) < 0.1


def test_a_resumed_run_has_it_from_the_rows_that_it_read(tmp_path):
    TABLE.assign(y=TARGETS["binary"]).to_csv(tmp_path / "log.csv", index=False)
    lines = (tmp_path / "log.csv").read_text().splitlines(keepends=True)
    (tmp_path / "log.csv").write_text("".join([*lines[:27_000], "bad row\n", *lines[27_000:]]))
    options = {"label": "y", "checkpoint": tmp_path / "run", "resume": tmp_path / "run"}
    with pytest.raises(ValueError, match="line 27001"):
        op.replay(tmp_path / "log.csv", "ftrl", checkpoint_every=0, **options)
    report = op.replay(tmp_path / "log.csv", "ftrl", on_error="skip", **options)
    assert list(report.importance)[:2] == ["age", "plan"]
