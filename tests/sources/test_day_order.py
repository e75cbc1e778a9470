"""The day's place in a date comes from its file or frame, then the option, then the model."""

import datetime as dt
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reading import predictions

import onepass as op

ISO, EU, US = "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y"


def log(form, days=28, per_day=10):
    dates = [dt.date(2024, 3, 1) + dt.timedelta(day) for day in range(days)]
    daily = pd.DataFrame({"date": [f"{date:{form}}" for date in dates]})
    daily["y"] = [int(date.weekday() > 4) for date in dates]
    return daily.loc[daily.index.repeat(per_day)].reset_index(drop=True)


def learned(form):
    return op.replay(log(form), label="y").model


def scores(model, source, folder, **options):
    op.predict(model, source, folder / "p.csv", **options)
    return pd.read_csv(folder / "p.csv")["prediction"].to_numpy()


@pytest.mark.parametrize("container", ["csv", "jsonl", "parquet", "chunks"])
@pytest.mark.parametrize(("trained", "scored"), [(ISO, EU), (ISO, US), (US, EU), (EU, US)])
def test_a_sorted_log_shows_its_order_only_after_twelve_days(tmp_path, container, trained, scored):
    frame, source = log(scored, 14, 2000), tmp_path / f"log.{container}"
    if container == "csv":
        frame.to_csv(source, index=False)
    elif container == "jsonl":
        frame.to_json(source, orient="records", lines=True)
    elif container == "parquet":
        frame.to_parquet(source, row_group_size=5000)
    else:
        source = pa.Table.from_batches(pa.table(frame).to_batches(1000))
    model = learned(trained)
    expected = model.predict_proba(log(ISO, 14, 2000))[:, 1]
    assert scores(model, source, tmp_path) == pytest.approx(expected)
    assert np.array_equal(
        predictions(source, label="y"), predictions(log(ISO, 14, 2000), label="y")
    )


def test_frames_lists_events_and_pipes_show_their_order_too(tmp_path):
    model, frame = learned(US), log(EU)
    expected = model.predict_proba(log(ISO))[:, 1]
    for X in frame, frame.to_dict("records"):
        assert model.predict_proba(X)[:, 1] == pytest.approx(expected)
    assert model.predict_proba_one({"date": "28/03/2024"})[1] == pytest.approx(expected[-1])
    model.save(tmp_path / "m")
    words = [sys.executable, "-m", "onepass", "predict", tmp_path / "m", "-"]
    output = subprocess.check_output(words, input=frame.to_csv(index=False), text=True)
    assert list(map(float, output.split()[1:])) == pytest.approx(expected)


def test_the_option_and_then_the_model_settle_an_unclear_file(tmp_path):
    unclear, expected = log(EU, days=9), learned(ISO).predict_proba(log(ISO, days=9))[:, 1]
    assert scores(learned(EU), unclear, tmp_path) == pytest.approx(expected)
    assert scores(learned(US), unclear, tmp_path, day_first=True) == pytest.approx(expected)
    shown = scores(learned(ISO), log(EU), tmp_path, day_first=False)
    assert shown[: len(expected)] == pytest.approx(expected)
    for score in learned(ISO).predict, lambda X: learned(ISO).predict_one(X.iloc[0].to_dict()):
        with pytest.raises(
            ValueError, match=r'column "date" has dates such as "01/03/2024".*day_first'
        ):
            score(unclear)


def test_each_file_and_column_of_a_run_has_its_own_order(tmp_path):
    def replayed(*forms):
        for part, (form, other) in enumerate(forms):
            days = slice(140 * part, 140 * part + 140)
            frame = log(form)[days].assign(seen=log(other, 30)["date"][20:].to_numpy()[days])
            frame.to_csv(tmp_path / f"{part}.csv", index=False)
        return predictions(f"{tmp_path}/?.csv", label="y", time="date", label_time="seen")

    assert np.array_equal(replayed((EU, US), (US, EU)), replayed((ISO, ISO), (ISO, ISO)))
