"""The benchmarks cover every learner. Nothing here is timed."""

import math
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


def judged_race(harness, quality, found):
    work = harness.Work(1, harness.Run(lambda: found, quality=float), {}, quality)
    case = harness.model.Case("race", lambda small: work, 2, op.get_threads(), False, None, 1)
    return harness.measure.measure(case, small=True, rounds=0, budget=0)


@pytest.mark.parametrize(("higher", "useful", "worse"), [(True, 0.7, 0.5), (False, 0.5, 0.7)])
def test_a_race_fails_unless_the_model_beats_the_trivial_one(harness, higher, useful, worse):
    quality = harness.Quality("score", 0.6, higher_is_better=higher)
    assert judged_race(harness, quality, useful)["trivial"] == 0.6
    for useless in (worse, 0.6, math.nan):
        with pytest.raises(harness.model.UselessModel, match=r"trivial predictor's 0\.6"):
            judged_race(harness, quality, useless)


def test_a_race_must_be_judged_or_say_why_not(harness):
    judged, unjudged = harness.Run(float, quality=float), harness.Run(float)
    quality, none = harness.Quality("RMSE", 1, higher_is_better=False), harness.NoQuality("a file")
    for ours, said in [(judged, "RMSE"), (judged, none), (unjudged, quality), (unjudged, None)]:
        with pytest.raises(TypeError, match="a race needs a Quality"):
            harness.Work(1, ours, {}, said)
    harness.Work(1, unjudged, {}, none)


def test_the_trivial_predictors(harness):
    from benches import trivial

    y = [0, 0, 0, 1]
    assert trivial.accuracy(y).trivial == 0.75
    assert trivial.log_loss(y).trivial == pytest.approx(-(3 * math.log(0.75) + math.log(0.25)) / 4)
    assert trivial.rmse([1, 5]).trivial == 2


def test_a_repeated_log_has_one_header_and_is_judged_once(harness, tmp_path, monkeypatch):
    monkeypatch.setenv("ONEPASS_BENCH_CACHE", str(tmp_path))
    (log := tmp_path / "log.csv").write_text("y\n0\n1\n")

    def reader(path):
        return harness.Run(lambda: harness.Timed(1, path.read_text().split()), quality=len)

    run = harness.repeated(reader, log, rows=2, copies=3)
    words = run.run().result
    assert (words, run.rows, run.quality(words)) == (["y", *"010101"], 6, 3)


def test_the_peers_get_a_users_log_as_onepass_reads_it(harness, tmp_path):
    from benches.reading import read

    rows = [
        f"{day:02}.03.2024 10:00;1.20{day % 10},5;{day},25 €;{['a', 'NA'][day % 2]};{label}"
        for day, label in zip(range(1, 25), ["Yes", "no", "", "yes"] * 6, strict=True)
    ]
    (path := tmp_path / "log.csv").write_text(
        "\n".join(["Sales in March", "at;prediction;price;label;won", *rows]), encoding="utf-8"
    )
    log = read(path, "won", "own")
    assert (log.task, log.y.tolist()) == ("binary", [0, 1, 0] * 6)
    assert log.X[log.times[0]][1].isoformat() == "2024-03-02T10:00:00+00:00"
    assert log.X[log.categorical[0]][:2].isna().tolist() == [True, False]
    assert sorted(log.X.select_dtypes(float).iloc[1]) == [2.25, 1202.5]
