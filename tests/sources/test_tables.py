import csv
import io
import random

import pytest
from reading import column, read, rows, saved, unaided

import onepass as op

CLEAN = "y,price,site\n1,2.5,a\n0,3.25,b\n1,4,a\n"
NAMES = ["y", "price", "site"]
RECORDS = list(csv.DictReader(io.StringIO(CLEAN)))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "  ,  "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Clicks by site\nMade today, by us\n\n" + CLEAN,
        "Clicks by site,,\n,,\n" + CLEAN,
        "# a remark\n" + CLEAN + "# the end\n",
        "# " + CLEAN,
        CLEAN.replace("\n1,4", "\n\ufeffy,price,site\n1,4"),
        '"y","price","site"\n"1","2.5","a"\n"0", "3.25","b"\r\n1,4,"a"',
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert rows(path := saved(tmp_path, text), NAMES) == RECORDS
    assert unaided(path) == (3, sorted(NAMES))


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_the_csv_module(tmp_path, seed):
    rng = random.Random(seed)
    alphabet = rng.choice(["abc", 'ab,"', 'abcdefgh ,"\n\r\té', "abcdefghijklmnop" * 9 + '" ,\n'])
    width, out, expected = rng.choice([2, 7, 40]), io.StringIO(), []
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    ending = rng.choice(["\n", "\r\n"]) if quoting == csv.QUOTE_ALL else "\r\n"
    writer = csv.writer(out, quoting=quoting, lineterminator=ending)
    writer.writerow(names := [f"c{i}" for i in range(width)])
    while out.tell() < 300_000:
        cells = ["".join(rng.choices(alphabet, k=rng.choice([0, 1, 8, 70]))) for _ in names]
        cells = [cell if quoting == csv.QUOTE_ALL else cell.strip(" ") for cell in cells]
        writer.writerow(cells)
        if any(cells):
            expected.append(dict(zip(names, cells, strict=True)))
    assert rows(saved(tmp_path, out.getvalue()), names) == expected


@pytest.mark.parametrize(
    "text",
    ["0,1,5\n1,2,6\n0,1,7\n", "a,x,yes\nb,x,no\na,z,yes\n", "0\t\t68fd1e64\n1\t3\t68fd1e64\n"],
)
def test_data_is_not_taken_for_a_header(tmp_path, text):
    assert len(rows(saved(tmp_path, text), ["0", "1", "2"])) == text.count("\n")


def test_a_header_is_not_taken_for_data(tmp_path):
    with pytest.raises(ValueError, match="looks like a header"):
        unaided(saved(tmp_path, CLEAN), header=False)


@pytest.mark.parametrize("text", ["ann,rome\nbob,oslo\n", "0,1,2\n0.5,0.25,1\n"])
def test_an_unclear_first_line_needs_a_word(tmp_path, text):
    path = saved(tmp_path, text)
    with pytest.raises(ValueError, match=r"cannot tell.*header=False"):
        unaided(path)
    assert (unaided(path, header=True)[0], unaided(path, header=False)[0]) == (1, 2)


def test_bad_rows_name_their_line_and_cost_no_other_row(tmp_path):
    path = saved(tmp_path, 'y,x\n1,"a\nb"\n0\n1,"open\n0,c\n1,"d"\n0,e,f\n1,"never\n0,g\n')
    records, bad = read(path, ["y", "x"])
    assert [record["x"] for record in records] == ["a\nb", "c", "d", "g"]
    causes = {4: "found 1 field, but the header has 2", 5: "a quote", 8: "found 3", 9: "a quote"}
    for message, (line, cause) in zip(bad, causes.items(), strict=True):
        assert message.startswith(f"{path}, line {line}: {cause}")


def test_stray_quotes_in_tab_separated_text(tmp_path):
    texts = ['"Hi" she said', '"open', "plain", 'shut"', '5" tall']
    path = saved(tmp_path, "".join(f"ham\t{text}\n" for text in texts))
    assert column(path, "1") == texts


def test_thousands_and_decimal_commas(tmp_path):
    path = saved(tmp_path, "y;x\n1;1.234,5\n0;-0,5\n1;2.000\n0;1,5e3\n")
    assert list(map(float, column(path, "x"))) == [1234.5, -0.5, 2000, 1500]
    path = saved(tmp_path, "y;x\n1;1,234\n0;2,500\n")
    with pytest.raises(ValueError, match=r"1,234.*decimal="):
        column(path, "x")
    assert column(path, "x", decimal=",")[0] == "1.234"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16-le"), "UTF-16 without.*encoding="),
        (CLEAN.encode("utf-32"), "UTF-32"),
        ("y,x,x\n1,2,3\n", 'two columns are named "x"'),
        ("a," * 100_001 + "\n", "more than 100000 columns"),
    ],
    ids=["utf-16", "utf-32", "twins", "wide"],
)
def test_refusals_name_the_cause(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        op.replay(saved(tmp_path, content), label="y")


def test_records_have_a_size_limit(tmp_path):
    records, bad = read(saved(tmp_path, CLEAN * 5 + "1,2," + "x" * (17 << 20) + "\n0,1,z\n"), NAMES)
    assert records[-1]["site"] == "z"
    assert len(bad) == 1
    assert "line 21: the line is longer than 16 MiB" in bad[0]
    filler = "0,1," + "x" * 100_000 + "\n"
    records, bad = read(saved(tmp_path, CLEAN + '1,2,"open\n' + filler * 180), ["y"])
    assert len(records) == 183
    assert "line 5: a quote is not closed within 16 MiB" in bad[0]


@pytest.mark.parametrize(
    ("name", "count", "width"),
    [
        ("clicks/criteo-10k.tsv.gz", 10_000, 40),
        ("clicks/avazu-10k.csv.gz", 9_999, 24),
        ("sparse/sms.tsv.gz", 5_574, 2),
        ("uci/adult-test.csv.gz", 16_281, 15),
        ("uci/car.data", 1_728, 7),
        ("uci/kr-vs-kp.arff.gz", 3_196, 37),
        ("series/mg30.dat", 5_000, 1),
    ],
)
def test_public_tables(data_dir, name, count, width):
    found, columns = unaided(data_dir / name)
    assert (found, len(columns)) == (count, width)
