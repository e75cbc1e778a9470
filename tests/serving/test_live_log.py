"""A bandit's log has every decision, whatever happens to its file."""

import contextlib
import json
import time

import pytest

import onepass as op


def live(log, *arguments, **options):
    learner = op.Pipeline(op.Encoder(bits=10), op.AdaGradRegressor())
    return op.Live(op.Bandit(learner, random_state=0), *arguments, log=log, **options)


def decide(service, ids):
    for own in ids:
        service.choose(own, {"city": "Zürich"}, ["a", "b"])
        assert service.feedback(own, own)


def logged(log):
    lines = map(json.loads, log.read_text(encoding="utf-8").splitlines())
    return [(int(line["EventId"]), line.get("_label_cost")) for line in lines]


def rewarded(ids):
    return [(own, -own) for own in ids]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def unwritable(log):
    aside = log.parent.rename(log.parent.with_name("aside"))
    yield
    aside.rename(log.parent)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs" / "decisions.json"


def test_lines_wait_until_the_file_can_be_written(log, caplog):
    service = live(log, 100)
    decide(service, range(3))
    with unwritable(log):
        decide(service, range(3, 9))
        assert service.counts["unlogged"] == 6
        assert service.metrics == {"reward": 4}
        with pytest.raises(FileNotFoundError):
            service.flush()
        wait_until(lambda: "writing the log" in caplog.text)
    wait_until(lambda: service.counts["unlogged"] == 0)
    assert logged(log) == rewarded(range(9))
    assert caplog.text.count("writing the log") == 1


def test_a_save_has_the_lines_that_wait(log, tmp_path):
    service = live(log)
    with unwritable(log):
        decide(service, range(5))
        service.save(tmp_path / "live")
    op.Live.load(tmp_path / "live", log=tmp_path / "other.json").flush()
    assert logged(tmp_path / "other.json") == rewarded(range(5))


def test_a_full_disk_leaves_no_part_of_a_line(log):
    resource = pytest.importorskip("resource")
    service = live(log)
    decide(service, range(2))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (log.stat().st_size * 7 // 4, limits[1]))
    try:
        decide(service, range(2, 8))
        unlogged = service.counts["unlogged"]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    service.flush()
    assert unlogged == 5
    assert logged(log) == rewarded(range(8))


def test_no_decision_is_made_whose_line_could_not_be_kept(log):
    service = live(log, max_events=5)
    with unwritable(log):
        decide(service, range(5))
        with pytest.raises(OSError, match="5 lines wait"):
            decide(service, [5])
    service.flush()
    decide(service, [5])
    assert logged(log) == rewarded(range(6))


@pytest.mark.parametrize("default", [0, None])
def test_a_decision_that_there_is_no_room_for_is_logged_without_a_reward(log, default):
    service = live(log, "1h", default, max_events=10)
    for own in range(50):
        service.choose(own, None, ["a", "b"])
    joined = [own for own in range(50) if service.feedback(own, 1)]
    service.flush()
    assert 0 < len(joined) <= 10
    assert sorted(logged(log)) == [(own, -1 if own in joined else None) for own in range(50)]
