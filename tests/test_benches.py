"""The benchmarks cover every learner. Nothing here is timed."""

from itertools import product
from pathlib import Path

import pytest
from registry import CASES as LEARNERS


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from benches import __main__, harness

    __main__.load_cases()
    return harness


def test_every_interface_of_every_learner_has_a_small_and_a_large_case(harness):
    model = harness.model
    for learner in LEARNERS:
        interfaces = model.INTERFACES if hasattr(learner.make(), "learn_one") else ["batch"]
        for cell in product([learner.name], interfaces, model.SIZES):
            assert model.GRID.get(cell) in model.CASES, f"benches/cases/learners.py lacks {cell}"


def test_results_open_with_the_worst_miss_and_show_the_grid(harness):
    def race(name, ratio):
        side = {"ns_per_row": 5, "spread": 0, "seconds": [1], "quality": 0.5, "ratio": ratio}
        result = {"name": name, "ratio": ratio, "target": 2, "quality": "RMSE", "missing": {}}
        return result | {"ours": side, "peers": {"VW": side}, "fastest": "VW"}

    cell = "learners/FTRLRegressor/replay"
    results = [race(f"{cell}/small", 1.9), race(f"{cell}/large", 7), race("files/save", 0.4)]
    text = harness.output.markdown(harness.output.environment(), results)
    assert text.index("Under target") < text.index("files/save") < text.index(f"{cell}/small")
    assert "| FTRLRegressor |  |  | **1.9x** / 7.0x VW |  | RMSE 0.5 / 0.5 |" in text
    assert f"{cell}/large" not in text
