"""What a report offers in Python: frames, figures, predictions, and its own names for options."""

import re
import typing

import logs
import numpy as np
import pandas as pd
import pytest
from logs import onepass

import onepass as op
from onepass.runs.arguments import Options

LOG = pd.DataFrame(logs.clicks(1200)).assign(at=pd.date_range("2024-03-01", periods=1200, freq="h"))


@pytest.fixture(scope="module")
def board():
    return op.compare(LOG, ["ftrl", "sgd"], label="click", segment="site", predictions=True)


def test_frames_hold_the_reports_figures(board):
    frame, best = board.to_frame(), board.best
    assert list(frame.index) == list(board)
    assert frame.auc.to_dict() == {name: report.metrics["auc"] for name, report in board.items()}
    assert best.to_frame().log_loss["baseline"] == best.baseline["log_loss"]
    assert best.to_frame("segments").rows.to_dict() == LOG.site.value_counts().to_dict()
    curve = board.to_frame("curve").loc["ftrl"]
    assert list(curve.time) == list(LOG["at"][curve.rows - 1])
    with pytest.raises(ValueError, match=r"no part 'curves'; choose from metrics, .*curve"):
        best.to_frame("curves")


def test_plot_gives_a_figure_with_every_model(board):
    from matplotlib import pyplot

    for shown, lines in ((board.best, 2), (op.compare(LOG, ["ftrl", "nb"], label="click"), 3)):
        charts = {axes.get_title("left"): axes for axes in shown.plot().axes}
        assert len(charts["Learning curve"].lines) == len(charts["Calibration"].lines) == lines
    pyplot.close("all")


def test_predictions_in_memory_are_those_of_the_file(tmp_path, board):
    op.compare(LOG, ["ftrl", "sgd"], label="click", predictions=tmp_path / "p.csv")
    pd.testing.assert_frame_equal(board.predictions, pd.read_csv(tmp_path / "p.csv"))
    backwards = LOG[::-1]
    report = op.replay(backwards, "ftrl", label="click", predictions=True, id="at")
    assert report.predictions["at"].equals(backwards["at"])
    scored = op.predict(report.model, backwards)["predictions"].prediction
    np.testing.assert_allclose(scored, report.model.predict_proba(backwards)[:, 1], rtol=1e-6)
    assert op.replay(LOG, label="click").predictions is None


@pytest.mark.parametrize(
    ("words", "options", "flag", "keyword"),
    [
        ("", {}, "with --label,", "with label=...,"),
        ("--label y", {"label": "y"}, "--on-error skip passes", 'on_error="skip" passes'),
        ("--label y --delay 2h", {"label": "y", "delay": "2h"}, "add --time", "add time=..."),
        ("--label x", {"label": "x"}, "with --day-first or --month", "with day_first=True or day"),
    ],
)
def test_an_error_names_the_callers_own_options(tmp_path, words, options, flag, keyword):
    rows = [f"{row % 2},{row % 2},01/04/2016" for row in range(500)] + ["1,--task,01/04/2016"]
    (tmp_path / "log.csv").write_text("\n".join(["x,y,day", *rows]))
    if options.get("label") == "y":
        words, options = f"{words} --ignore day", options | {"ignore": "day"}
    assert flag in onepass("replay", "log.csv", *words.split(), cwd=tmp_path).stderr
    with pytest.raises(ValueError, match=re.escape(keyword)) as refused:
        op.replay(tmp_path / "log.csv", **options)
    assert re.findall(r".--\w+", str(refused.value)) == ['"--task'] * ("skip" in flag)


def test_help_lists_every_option_and_the_model_has_a_type():
    headings = re.findall(r"^ *(\w+(?:, \w+)*)(?: : .*)?$", op.replay.__doc__, re.MULTILINE)
    assert set(Options.__annotations__) <= set(", ".join(headings).split(", "))
    hints = typing.get_type_hints(op.Report.model.func, {"Pipeline": op.Pipeline})
    assert hints["return"] is op.Pipeline
