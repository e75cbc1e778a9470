"""Cells with a currency or percent sign, and a row of totals."""

import numpy as np
import pytest
from reading import saved

import onepass as op


def column(values, **settings):
    return op.Encoder(**settings).fit([{"c": value} for value in values]).columns_["c"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$1,200.50", 1200.5),
        ("$1,200", 1200),
        ("£3.459", 3.459),
        ("-$5", -5),
        ("$-5", -5),
        ("($ 1,200.50)", -1200.5),
        ("1.200,50\u00a0€", 1200.5),
        ("€0,125", 0.125),
        ("12%", 12),
        ("-12.345 %", -12.345),
        ("12,5%", 12.5),
    ],
)
def test_an_amount_is_the_number_as_written(text, value):
    assert column([text]) == column([value]) == ("number", 0, value, 0)


@pytest.mark.parametrize("values", [["$", "$$"], ["$5", "€5"], ["$5%"], ["-$-5"], ["5%-9%"]])
def test_other_cells_with_such_signs_are_categories(values):
    assert column(values).kind == "category"


@pytest.mark.parametrize("values", [["1.200 €"], ["1,200%"], ["$1.200", "$3,50"]])
def test_a_doubtful_amount_is_refused_unless_it_is_a_category(values):
    with pytest.raises(ValueError, match=r'column "c" has amounts such as.*decimal='):
        column(values)
    assert column(values, categorical="c").kind == "category"


def test_the_decimal_option_settles_amounts(tmp_path):
    path = saved(tmp_path, "y;price\n1;1.200 €\n0;(2,400 €)\n")
    for mark, mean in ((",", (1200 - 2.4) / 2), (".", (1.2 - 2400) / 2)):
        model = op.replay(path, label="y", decimal=mark).model
        assert model.columns_["price"].mean == pytest.approx(mean)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("y;price;kg\n1;$1.200;0,5\n0;$2,400;7\n", [1200, 2.4]),
        ("y;price;kg\n1;$1.200;7\n0;$3,50;7\n", [1200, 3.5]),
        ("y;price;kg\n1;£1.200;7\n0;£2.400.000;7\n", [1200, 2_400_000]),
        ('y,price,kg\n1,"1,200 €",0.5\n0,2.400 €,7\n', [1200, 2.4]),
    ],
)
def test_amounts_follow_the_decimal_mark_of_their_file(tmp_path, text, values):
    path = saved(tmp_path, text)
    assert op.replay(path, label="y").model.columns_["price"].mean == pytest.approx(np.mean(values))
    model = op.Pipeline(op.Encoder(numeric="raw"), op.RLSRegressor())
    model.fit([{"price": price} for price in range(9)], range(9))
    op.predict(model, path, tmp_path / "p.csv")
    expected = model.predict([{"price": value} for value in values])
    assert np.loadtxt(tmp_path / "p.csv", skiprows=1) == pytest.approx(expected)


def test_dollars_between_semicolons_need_a_proof_of_the_mark(tmp_path):
    with pytest.raises(ValueError, match=r"\$1\.200.*decimal="):
        op.replay(saved(tmp_path, "y;price\n1;$1.200\n0;$999\n"), label="y")


@pytest.mark.parametrize("length", [60, 9000])
def test_a_spreadsheet_replays_as_the_clean_log(tmp_path, length):
    values = np.random.default_rng(0).uniform(1, 3000, (length, 3)).round(2)
    head = "site,price,share,y\n"
    clean = "".join(f"s{int(a) % 5},{a},{b},{y}\n" for a, b, y in values)
    sheet = "".join(f's{int(a) % 5},"${a:,.2f}",{b}%,"${y:,.2f}"\n' for a, b, y in values)
    foot = ',,,\nTotal,"$9,999.00",,"$9,999.00"\n,,,\n\n'
    expected = op.replay(saved(tmp_path, head + clean, "clean"), label="y")
    found = op.replay(saved(tmp_path, head + sheet + foot, "sheet"), label="y")
    assert (found.rows, found.metrics) == (length, expected.metrics)
    assert any("totals" in note for note in found.notes)
