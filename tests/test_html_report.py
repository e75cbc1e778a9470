"""The HTML report: complete, self-contained, and safe with any text."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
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
