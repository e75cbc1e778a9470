import pickle

import numpy as np
import pandas as pd
import pytest

import onepass as op


def errors(*rates, each=3000):
    return np.random.default_rng(0).random(each * len(rates)) < np.repeat(rates, each)


def test_a_steady_stream_raises_no_alarm_and_keeps_exact_moments():
    values, detector = errors(0.2, each=100_000), op.ADWIN()
    assert detector.update_many(values).size == 0 and detector.width == len(values)
    assert (detector.estimation, detector.variance) == pytest.approx((values.mean(), values.var()))
    assert len(pickle.dumps(detector)) < 5000


def test_a_change_is_found_as_soon_as_river_finds_it():
    river = pytest.importorskip("river.drift").ADWIN()
    values, detector = errors(0.1, 0.4), op.ADWIN()
    theirs = [at for at, x in enumerate(values) if river.update(x) or river.drift_detected]
    found = detector.update_many(values)
    assert 3000 < found[0] <= theirs[0] and detector.n_detections == len(found)
    window = values[-detector.width :]
    assert (detector.estimation, detector.variance) == pytest.approx((window.mean(), window.var()))
    assert detector.estimation == pytest.approx(0.4, abs=0.03)


def test_one_value_at_a_time_across_a_pickle_is_the_same():
    values, detector = errors(0.5, 0.1), op.ADWIN(0.01)
    detector.update_many(values[:2999])
    detector = pickle.loads(pickle.dumps(detector))
    found = [at for at in range(2999, 6000) if detector.update(values[at])]
    assert found == op.ADWIN(0.01).update_many(values).tolist() != []


def test_a_bad_value_is_refused_and_changes_nothing():
    detector = op.ADWIN()
    with pytest.raises(ValueError, match="NaN at row 5000"):
        detector.update_many(np.r_[np.zeros(5000), np.nan])
    with pytest.raises(ValueError, match="infinity"):
        detector.update(np.inf)
    assert detector.width == 0


def test_a_refused_delta_is_told_its_range_in_few_digits():
    with pytest.raises(ValueError, match=r"range \[1e-300, 1\); got 1e200$"):
        op.ADWIN(1e200)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("rates", [(0.1, 0.5), (0.9, 0.6, 0.3), (0.05, 0.3, 0.05, 0.3)])
def test_each_change_raises_one_alarm(rates, seed):
    means, rng = np.repeat(rates, 3000), np.random.default_rng(seed)
    for values in (rng.random(len(means)) < means, rng.normal(means, 0.05)):
        found = op.ADWIN().update_many(values)
        assert (found // 3000).tolist() == list(range(1, len(rates)))


@pytest.mark.parametrize("seed", range(3))
def test_a_log_that_starts_to_thin_and_weight_its_negatives_has_no_drift(seed):
    rng = np.random.default_rng(seed)
    site = rng.integers(0, 4, 200_000)
    y = rng.random(len(site)) < 0.02 * (1 + site)
    thinned = ~y & (np.arange(len(y)) > 30_000)
    log = pd.DataFrame({"site": site, "y": y, "w": np.where(thinned, 10, 1)})
    log = log[~thinned | (rng.random(len(y)) < 0.1)]
    assert not op.replay(log, "adagrad", label="y", weight="w").drift
    assert op.replay(log, "adagrad", label="y", ignore="w").drift
