"""How cells become features."""

import datetime
import decimal
import itertools

import numpy as np
import pytest

import onepass as op


def names(record, sample=None, **settings):
    """The features of `record` by name, with their values, after learning `sample`."""
    model = op.Pipeline(op.Encoder(**settings), op.FTRLRegressor())
    sample = sample or [record]
    model.partial_fit(sample, np.zeros(len(sample)))
    found = model._core.explain(record, False)[1]
    assert len({name for name, *_ in found}) == len(found)
    return {name: value for name, _, _, value, _ in found}


def kind(values, **settings):
    return op.Encoder(**settings).fit([{"c": value} for value in values]).columns_["c"].kind


def indices(encoder, value):
    return sorted(encoder.transform([{"c": value}]).indices)


def test_the_hash_is_pinned_because_model_files_depend_on_it():
    record = {"site": "abc", "n": 5, "x": 0.3, "at": "2024-03-01 13:00", "msg": "a b", "gap": 1}
    encoder = op.Encoder(24, text="msg", ngrams=2, interactions=["site:n"]).fit([record])
    assert indices(op.Encoder(24).fit([{"c": "abc"}]), "abc") == [153179]
    found = encoder.transform([record | {"gap": None}]).indices.tolist()
    assert found[:7] == [3323377, 3357173, 4700675, 6355696, 7559365, 8880719, 9036933]
    assert found[7:] == [9358416, 12374160, 12580379, 13912041, 14331676, 14968606, 16488042]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2.5, None], "number"),
        (["1", "-2.5", "1e5", " 7", "NA", ""], "number"),
        (["1", "2", "oops", "4"], "number"),
        (["12345678", "68fd1e64", "12345678", "12345678"], "category"),
        (["1e500000"], "category"),
        (["123456e7"], "category"),
        (["90210", "02134", "10001"], "category"),
        ([2**60, 5], "category"),
        (["10000169349117863715"], "category"),
        ([True, False], "category"),
        (["1.2.16", "2.0.1"], "category"),
        (["2016-04-01", datetime.date(2016, 4, 2)], "time"),
    ],
)
def test_types_come_from_the_sample(values, expected):
    assert kind(values) == expected


@pytest.mark.parametrize(
    "alike",
    [
        [7, 7.0, "7", "7.0", np.int8(7), np.float32(7), b"7", decimal.Decimal(7)],
        [1234567, "1234567.0"],
        [True, "true", "TRUE", "True", np.True_],
        [False, "false", "FALSE"],
        [None, float("nan"), "", "NA", "n/a", "NULL", "?", "NaN", "\\N", [], np.datetime64("NaT")],
        [10**25 + 1, str(10**25 + 1)],
        [b"caf\xe9", b"caf\xe9".decode(errors="surrogateescape")],
    ],
)
def test_spellings_of_one_category_agree(alike):
    encoder = op.Encoder(categorical="c").fit([{"c": "x"}])
    assert all(indices(encoder, value) == indices(encoder, alike[0]) for value in alike)
    assert indices(encoder, alike[0]) != indices(encoder, "other")


def test_long_ids_keep_every_digit_even_among_numbers():
    for encoder in op.Encoder().fit([{"c": 2**62}]), op.Encoder().fit([{"c": 1}]):
        assert indices(encoder, 2**62) != indices(encoder, 2**62 + 1)
        assert indices(encoder, 2**62) == indices(encoder, str(2**62))


def test_spelled_numbers_read_as_python_reads_them():
    rng = np.random.default_rng(0)
    texts = [str(rng.integers(1, 10**digits)) for digits in range(1, 13) for _ in range(20)]
    texts += ["-3", "+4", "1.", ".5", "1e-3", "007", "-12.25"]
    rows = op.Encoder(numeric="raw", numbers="c").fit_transform([{"c": text} for text in texts])
    np.testing.assert_array_equal(rows.data, np.float32([float(text) for text in texts]))


def test_a_number_gives_its_z_score_and_two_buckets():
    sample = [{"c": value} for value in (1.0, 2.0, 6.0)]
    z = (5.1 - 3) / np.std([1, 2, 6])
    assert names({"c": 5.1}, sample) == pytest.approx(
        {"c": z, "c in [4, 6)": 1, "c in [5, 5.25)": 1}
    )
    assert names({"c": -900}, sample) == {"c": -5, "c in (-1024, -768]": 1, "c=-900": 1}
    assert names({"c": 5.1}, sample, numeric="standardize") == pytest.approx({"c": z})
    assert names({"c": 5.5}, sample, numeric="raw") == {"c": 5.5}
    assert names({}, sample) == {"c is missing": 1}
    assert names({}, sample, numeric="raw") == {}


def test_statistics_keep_their_digits_at_a_large_offset():
    values = 1e12 + np.random.default_rng(0).normal(size=3000)
    column = op.Encoder().fit([{"c": value} for value in values]).columns_["c"]
    assert column.mean == pytest.approx(values.mean(), abs=1e-3)
    assert column.deviation == pytest.approx(values.std(), rel=1e-6)


@pytest.mark.parametrize("numeric", ["auto", "standardize", "raw"])
def test_strays_are_categories_and_are_counted(numeric):
    values = [1, 2, "oops", 3, float("inf"), 4, 1e300, "-inf", 5, 6, 7]
    encoder = op.Encoder(numeric=numeric).fit([{"c": value} for value in values])
    assert encoder.columns_["c"][:2] == ("number", 4)
    assert np.abs(encoder.transform([{"c": value} for value in values]).data).max() <= 7
    assert indices(encoder, "1e300") == indices(encoder, float("inf")) != indices(encoder, "oops")


def test_digits_taken_for_a_number_turn_out_to_be_hex_ids():
    records = [{"c": text} for text in ["12345678", "68fd1e64", "12345678", "68fd1e64"] * 5]
    whole, single = (op.Pipeline(op.Encoder(), op.AdaGradClassifier()) for _ in range(2))
    whole.partial_fit(records, [0, 1] * 10)
    for record, y in zip(records, [0, 1] * 10, strict=True):
        single.learn_one(record, y)
    assert single.columns_ == whole.columns_
    np.testing.assert_allclose(single.predict_proba(records), whole.predict_proba(records))


@pytest.mark.parametrize(
    "spelling",
    [
        "2016-04-15 13:05:07",
        "2016-04-15T13:05:07.250+02:00",
        "2016-04-15T13:05:07Z",
        "2016/4/15 13:05",
        "15.04.2016 13:05",
        "15/04/2016 13:05:07",
        "4/15/16 1:05 PM",
        "[15/Apr/2016:13:05:07 -0700]",
        "Fri, 15 Apr 2016 13:05:07 GMT",
        "April 15, 2016 1:05 pm",
        "15-APR-16 13:05",
        datetime.datetime(2016, 4, 15, 13, 5, tzinfo=datetime.timezone.max),
        np.datetime64("2016-04-15T13:05:07.000000001"),
    ],
)
def test_timestamps_give_hour_and_weekday(spelling):
    assert names({"t": spelling}) == {"t at hour 13": 1, "t on Friday": 1}


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_epoch_times_in_any_unit(unit):
    assert names({"t": 1460725507 * unit}, times="t") == {"t at hour 13": 1, "t on Friday": 1}


def test_ambiguous_dates_need_evidence_or_a_choice():
    with pytest.raises(ValueError, match=r"01/04/2016.*day_first"):
        kind(["01/04/2016"])
    assert "t on Friday" in names({"t": "01/04/2016"}, [{"t": "01/04/2016"}, {"t": "13/04/2016"}])
    assert "t on Monday" in names({"t": "01/04/2016"}, day_first=False)


def test_text_gives_counted_words_and_runs():
    assert names({"m": "Win, WIN éTÉ!"}, text="m", ngrams=2) == {
        "m has win": 2,
        "m has été": 1,
        "m has win win": 1,
        "m has win été": 1,
    }
    assert names({"m": "a b:c|d"}) == {"m=a b:c|d": 1}


def test_nested_dicts_and_lists():
    record = {"user": {"tags": ["a", "b", "a"], "geo": {"city": "x"}}}
    assert names(record) == {"user.tags=a": 2, "user.tags=b": 1, "user.geo.city=x": 1}
    record["user"]["self"] = record
    with pytest.raises(ValueError, match="nested more than 64 deep"):
        names(record)


def test_interactions_are_products():
    record = {"a": "p", "b1": 2.0, "b2": 3.0}
    found = names(record, numeric="raw", interactions=["a:b*", ("b*", "b*"), "a:b1:b2"])
    crossed = {name: value for name, value in found.items() if "*" in name}
    assert crossed == {
        "a=p * b1": 2,
        "a=p * b2": 3,
        "b1 * b1": 4,
        "b1 * b2": 6,
        "b2 * b2": 9,
        "a=p * b1 * b2": 6,
    }
    sample = [{"a": 1, "b": 0}, {"a": 3, "b": 4}]
    scaled = names({"a": 4, "b": -4}, sample, numeric="standardize", interactions="a:b")
    assert scaled == {"a": 2, "b": -3, "a * b": -6}


def test_an_interaction_learns_exclusive_or():
    records = [{"a": a, "b": b} for a, b in itertools.product("pq", "pq")] * 50
    y = [record["a"] == record["b"] for record in records]
    model = op.Pipeline(op.Encoder(interactions="a:b"), op.AdaGradClassifier()).fit(records, y)
    assert model.score(records, y) == 1


def test_the_shortcut_gives_the_rows_of_the_general_way():
    from records import clicks

    records = clicks(300)[0]
    for numeric in ("auto", "standardize", "raw"):
        plain = op.Encoder(numeric=numeric).fit_transform(records)
        general = op.Encoder(numeric=numeric, interactions="no:such").fit_transform(records)
        assert (plain != general).nnz == 0


def test_rows_longer_than_the_shortcut_takes():
    record = {f"c{column}": column + 1.0 for column in range(5000)}
    row = op.Encoder(26, "raw").fit_transform([record, record])[1]
    assert row.sum() == sum(record.values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bits": 40}, r"bits must be in the range \[1, 30\]; got 40"),
        ({"numeric": "scaled"}, "numeric.*auto.*standardize.*raw"),
        ({"bits": "many"}, "parameter bits"),
        ({"interactions": ["a"]}, "joins 2 to 4 columns"),
        ({"text": "a", "ignore": ["a"]}, "both text and ignore"),
    ],
)
def test_bad_parameters_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        op.Encoder(**settings).fit([{"a": 1}])
