"""The HTML report: complete, self-contained, and safe with any text."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import onepass as op

HOSTILE = '<script>alert("x")</script> $\\bad{ \x1b[31m 日本'


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + "\n"

    def charts(self):
        images = (
            base64.b64decode(s.removeprefix("data:image/svg+xml;base64,")) for s in self.sources
        )
        return [" ".join(ElementTree.fromstring(image).itertext()) for image in images]


def drifting(rows=6000):
    values = np.random.default_rng(0).choice([HOSTILE, "plain"], rows).tolist()
    return [{HOSTILE: v, "y": int((v == "plain") == (i < rows / 2))} for i, v in enumerate(values)]


def test_a_comparison_has_every_part_and_text_stays_text(tmp_path):
    models = {HOSTILE: op.AdaGradClassifier(), "_second": op.FTRLClassifier()}
    board = op.compare(drifting(), models, label="y", segment=HOSTILE, report=tmp_path / "run.html")
    page = Page((tmp_path / "run.html").read_text(encoding="utf-8"))
    for part in ("Learning curve", "Calibration", "Drift", "Strongest features", "Segments"):
        assert part in page.text
    assert f"{board.best.metrics['log_loss']:.4f}" in page.text
    assert "script" not in page.tags
    assert '<script>alert("x")</script> $\\bad{ \\x1b[31m 日本' in page.text
    assert all(source.startswith("data:") for source in page.sources)
    assert len(page.charts()) == 3
    assert all("<script>" in chart and "_second" in chart for chart in page.charts())


@pytest.mark.parametrize(
    ("model", "label", "expected"),
    [
        (op.AdaGradRegressor(), "x", "RMSE"),
        (op.Perceptron(), "y", "accuracy"),
        (op.MiniBatchKMeans(2), None, "Groups"),
    ],
)
@pytest.mark.parametrize("rows", [3, 500])
def test_a_report_shows_itself_in_a_notebook(model, label, expected, rows):
    records = [{"x": i % 7 + 0.5, "z": i % 3, "y": i % 2} for i in range(rows)]
    assert expected in Page(op.replay(records, model, label=label)._repr_html_()).text


def charts_of(shown):
    from matplotlib import pyplot

    figure = shown.plot()
    pyplot.close(figure)
    return {axes.get_title("left"): axes for axes in figure.axes}


def test_the_axes_fit_rare_clicks_whatever_a_bad_model_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60_000)
    log = pd.DataFrame({"x": x, "y": rng.random(len(x)) < 0.003 * np.exp(x)})
    board = op.compare(
        log, {"good": op.FTRLClassifier(alpha=1), "bad": op.FTRLClassifier(alpha=1e-5)}, label="y"
    )
    charts = charts_of(board)
    calibration, curve = charts["Calibration"], charts["Learning curve"]
    assert calibration.get_xscale() == "log" and calibration.get_xlim()[1] < 0.1
    assert min(calibration.lines[0].get_ydata()) > 0
    low, high = curve.get_ylim()
    good, bad, trivial = (line.get_ydata()[-1] for line in curve.lines)
    assert low < good < trivial < high < bad and trivial - good > (high - low) / 5
    assert curve.get_legend().get_texts()[1].get_text() == "bad (off the chart)"


@pytest.mark.parametrize("spell", [str, lambda at: at, lambda at: int(at.timestamp() * 1000)])
def test_time_is_on_the_axis_and_few_drifts_are_marked(spell):
    rng = np.random.default_rng(0)
    x, at = rng.normal(size=30_000), pd.date_range("2024-03-01", periods=30_000, freq="min")
    log = pd.DataFrame(
        {"at": map(spell, at), "x": x, "y": (x > 0) ^ (np.arange(len(x)) % 2000 < 1000)}
    )
    report = op.replay(log.assign(a_birthday=rng.permutation(at)), "ftrl", label="y")
    along = charts_of(report)["Along the log"]
    assert along.get_xlabel() == "at" and along.lines[0].get_xdata()[-1] == at[-1]
    assert len(along.lines[-1].get_xdata()) == 8 < len(report.drift)
    assert charts_of(op.replay(log.sample(3000), label="y"))["Along the log"].get_xlabel() == "rows"


def test_each_feature_has_one_name_and_none_is_a_hash():
    rng = np.random.default_rng(0)
    visits, city = rng.integers(0, 3, 5000), rng.integers(0, 2, 5000)
    log = pd.DataFrame({"visits": visits, "y": rng.random(5000) < 0.1 + 0.3 * visits + 0.2 * city})
    log["city"], log["country"] = np.array([["Oslo", "Rome"], ["NO", "IT"]])[:, city]
    log["order"] = [f"order {row % 3000}" for row in range(5000)]
    report = op.replay(log, "ftrl", label="y", categorical="order")
    weights = {feature["name"]: feature["weight"] for feature in report.features}
    assert len(set(weights.values())) == len(report.features) == 6
    assert not any("order" in name or "#" in name for name in weights)
    both = report.model.weight("city", "Rome") + report.model.weight("country", "IT")
    assert weights["city=Rome & country=IT"] == pytest.approx(both)
    assert {"visits", "visits=0", "visits=1", "visits=2"} < set(weights)
