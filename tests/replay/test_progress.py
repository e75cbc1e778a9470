import sys
import time
from types import SimpleNamespace

import logs
import pytest

import onepass as op

RECORDS = logs.clicks(1200)


def test_every_run_can_show_a_bar(tmp_path, capsys):
    model = op.replay(RECORDS, label="click", progress=False).model
    assert capsys.readouterr() == ("", "")
    op.replay(RECORDS, label="click", progress=True)
    op.compare(RECORDS, {"a": "adagrad", "f": "ftrl"}, label="click", progress=True)
    op.predict(model, RECORDS, tmp_path / "p.csv", progress=True)
    out, err = capsys.readouterr()
    assert (out, err.count("1,200 rows"), err.count("100%")) == ("", 3, 3)
    with pytest.raises(TypeError, match="progress must be True or a function"):
        op.replay(RECORDS, label="click", progress="bar")


def test_a_notebook_gets_one_display_that_is_updated(monkeypatch):
    shown = []

    def display(data, raw, display_id):
        shown.append(data)
        return SimpleNamespace(update=lambda data, raw: shown.append(data))

    shell = SimpleNamespace(kernel=object())
    ipython = SimpleNamespace(get_ipython=lambda: shell, display=SimpleNamespace(display=display))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    op.replay(RECORDS, label="click", progress=True)
    assert shown[0]["text/html"] == "<progress></progress> 0 rows"
    assert shown[-1]["text/html"] == '<progress value="1.000"></progress> 1,200 rows'

    def slowly():
        yield from RECORDS * 30
        time.sleep(0.3)
        yield from RECORDS * 30

    for source, progress, has_bar in (RECORDS, None, 0), (slowly(), None, 1), (slowly(), False, 0):
        shown.clear()
        op.replay(source, "ftrl", label="click", progress=progress)
        assert bool(shown) == has_bar
