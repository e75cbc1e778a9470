"""Cells with a currency or percent sign, and a row of totals."""

import numpy as np
import pytest
from reading import rows, saved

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
    with pytest.raises(ValueError, match=r'column "c" has amounts such as.*--decimal'):
        column(values)
    assert column(values, categorical="c").kind == "category"


def test_the_decimal_option_settles_amounts(tmp_path):
    path = saved(tmp_path, "y;price\n1;1.200 €\n0;(2,400 €)\n")
    for mark, mean in ((",", (1200 - 2.4) / 2), (".", (1.2 - 2400) / 2)):
        model = op.replay(path, label="y", decimal=mark).model
        assert model.columns_["price"].mean == pytest.approx(mean)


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


@pytest.mark.parametrize(
    "body",
    [
        "Esso,1,2\nTotal,0,3\nShell,1,4\n",
        "Total,1,2\nEsso,0,3\nTotal,1,4\n",
        "Esso,1,a\nShell,0,b\nTotal,1,c\n",
    ],
)
def test_a_value_called_total_is_data(tmp_path, body):
    assert len(rows(saved(tmp_path, "brand,y,x\n" + body), header=True)) == 3


@pytest.mark.parametrize("length", [20, 3000])
@pytest.mark.parametrize("mark", ".,")
def test_only_sums_make_a_last_row_totals(tmp_path, length, mark):
    prices = np.random.default_rng(0).uniform(1, 9, length)
    body = "".join(f"Esso;{row};{price:.2f}\n" for row, price in enumerate(prices))

    def count(foot):
        text = f"brand;id;price\n{body}{foot}\n".replace(".", mark)
        return len(rows(saved(tmp_path, text), header=True))

    assert count(f"Total;{length};9.50") == length + 1
    assert count("Total;9000000;4.50") == length + 1
    assert count(f"Total;{length};{prices.sum():.2f}") == length
