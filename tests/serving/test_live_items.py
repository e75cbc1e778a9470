"""Feedback that names a candidate by its key, while the catalogue changes."""

import pickle
import uuid

import numpy as np
import pandas as pd
import pytest

import onepass as op

ITEMS = [{"sku": 500 + at, "topic": topic} for at, topic in enumerate("abcd")]
USER = {"user": "ann"}


def live(**options):
    model = op.Pipeline(op.Encoder(bits=10), op.AdaGradClassifier())
    return op.Live(model.fit([USER | item for item in ITEMS], [0, 1, 0, 1]), **options)


@pytest.mark.parametrize("form", [list, pd.DataFrame])
@pytest.mark.parametrize("spell", [int, str, float, np.int64])
def test_a_key_teaches_what_its_index_would(form, spell):
    by_key, by_index = live(item_key="sku"), live()
    for each in (by_key, by_index):
        best, _ = each.rank("page", USER, each.prepare(form(ITEMS)), 2)
    by_key = pickle.loads(pickle.dumps(by_key))
    assert sorted(best) == [1, 3]
    assert not by_key.feedback("page", 0, item=spell(500))
    assert not by_key.feedback("page", 0, item=3)
    assert by_key.feedback("page", 0, item=spell(503)) and by_index.feedback("page", 0, item=3)
    np.testing.assert_array_equal(by_key.model.rank(USER, ITEMS), by_index.model.rank(USER, ITEMS))


def test_a_key_may_be_nested_and_a_uuid():
    service, key = live(item_key="about.id"), uuid.UUID(int=7)
    service.rank("page", USER, [{"topic": "a", "about": {"id": key}}], 1)
    assert service.feedback("page", 1, item=str(key))


def test_a_request_that_comes_again_finds_its_items_in_a_new_catalogue():
    service = live(item_key="sku")
    best, scores = service.rank("page", USER, ITEMS, 3)
    shown = [ITEMS[at] for at in best]
    changed = [{"sku": 9, "topic": "b"}, shown[2], shown[0]]
    again, same_scores = service.rank("page", USER, changed, 3)
    assert [changed[at] for at in again] == [shown[0], shown[2]]
    assert same_scores.tolist() == [scores[0], scores[2]]
    assert service.feedback("page", 1, item=shown[1]["sku"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda own: own.rank("new", USER, [{"topic": "a"}], 1), "candidate 0 .* item_key"),
        (lambda own: own.rank("new", USER, [{"sku": None}], 1), "candidate 0 .* item_key"),
        (lambda own: own.rank("new", USER, [{"sku": [1, 2]}], 1), "one value"),
        (lambda own: own.feedback("page", 1, item=ITEMS[0]), "value of 'sku'"),
        (lambda own: live().feedback("page", 1, item="sku-1"), "make the Live with item_key"),
        (lambda own: live(item_key=["sku"]), "name of a column"),
        (lambda own: op.Live(op.Bandit(), item_key="sku"), "not for a bandit"),
    ],
)
def test_a_refused_key_changes_nothing(call, message):
    service = live(item_key="sku")
    service.rank("page", USER, ITEMS, 2)
    before = pickle.dumps(service)
    with pytest.raises(ValueError, match=message):
        call(service)
    assert pickle.dumps(service) == before


def test_the_jobs_on_a_log_take_the_model_from_the_file_of_a_live(tmp_path):
    live = op.Live(op.AdaGradClassifier())
    log = [{"site": "ab"[row % 2], "click": row % 2} for row in range(50)]
    for row, record in enumerate(log):
        live.predict(row, {"site": record["site"]})
        live.feedback(row, record["click"])
    live.save(path := tmp_path / "live")
    found = op.evaluate(path, log, label="click").metrics
    assert found == op.evaluate(live.model, log, label="click").metrics
    with pytest.raises(ValueError, match="holds a Live"):
        op.replay(log, resume=path, save=path)
