"""The benchmarks cover every learner. Nothing here is timed."""

from itertools import product
from pathlib import Path

import pytest
from registry import CASES as LEARNERS

import onepass as op


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from benches import __main__, harness

    __main__.load_cases()
    return harness


def test_every_interface_of_every_learner_has_a_case(harness):
    model = harness.model
    for learner in LEARNERS:
        interfaces = model.INTERFACES if hasattr(learner.make(), "learn_one") else ["batch"]
        for cell in product([learner.name], interfaces):
            assert model.GRID.get(cell) in model.CASES, f"benches/cases/learners.py lacks {cell}"


def test_results_open_with_the_worst_miss_and_show_the_grid(harness):
    def race(name, ratio):
        side = {"ns_per_row": 5, "spread": 0, "seconds": [1], "quality": 0.5, "ratio": ratio}
        result = {"name": name, "ratio": ratio, "target": 2, "quality": "RMSE", "missing": {}}
        return result | {"ours": side, "peers": {"VW": side}, "fastest": "VW"}

    cell = "learners/FTRLRegressor"
    results = [race(f"{cell}/batch", 1.9), race(f"{cell}/replay", 7), race("files/save", 0.4)]
    text = harness.output.markdown(harness.output.environment(), results)
    assert text.index("Under target") < text.index("files/save") < text.index(f"{cell}/batch")
    assert "| FTRLRegressor | **1.9x** VW |  | 7.0x VW |  | RMSE 0.5 / 0.5 |" in text
    assert f"{cell}/replay" not in text


@pytest.mark.parametrize(("measure", "useless"), [("log loss", 0.7), ("accuracy", 0.5)])
def test_a_race_fails_if_the_model_is_no_better_than_the_trivial_one(harness, measure, useless):
    ours = harness.Run(lambda: useless, quality=float)
    work = harness.Work(1, ours, {}, measure, trivial=0.6)
    race = harness.model.Case("race", lambda small: work, 2, op.get_threads(), False, None, 1)
    with pytest.raises(ValueError, match=r"no better than 0\.6"):
        harness.measure.measure(race, small=True, rounds=0, budget=0)
