"""Tables as particular programs write them."""

import csv
import gzip
import io
import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reading import column, predictions, read, rows, saved, unaided
from scipy.io import arff

import onepass as op

IIS = """#Software: Microsoft Internet Information Services 10.0
#Version: 1.0
#Date: 2024-03-01 00:00:00
#Fields: date cs(User-Agent) cs-username sc-status
2024-03-01 Mozilla/5.0+(X11,+Linux;) - 200
2024-03-01 "unpaired - 404
#Software: Microsoft Internet Information Services 10.0
#Fields: sc-status time-taken cs(User-Agent) date
500 31 "in ""quotes\""" 2024-03-02
200 7
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_w3c_log_follows_its_fields_directives(tmp_path, newline):
    path = saved(tmp_path, IIS.replace("\n", newline))
    records, bad = read(path, ["sc-status", "cs(User-Agent)", "cs-username", "time-taken"])
    assert [list(record.values()) for record in records] == [
        ["200", "Mozilla/5.0+(X11,+Linux;)", None, None],
        ["404", '"unpaired', None, None],
        ["500", 'in "quotes"', None, "31"],
    ]
    assert bad == [f"{path}, line 10: found 2 fields, but #Fields names 4"]


@pytest.mark.parametrize("head", ["#Version: 1.0\n#Fields: a b\n", "#path\tconn\n#fields\ta\tb\n"])
def test_cloudfront_and_zeek_put_tabs_between_cells(tmp_path, head):
    path = saved(tmp_path, gzip.compress((head + "two words\t-\n" * 30_000).encode()))
    assert rows(path, ["a", "b"]) == [{"a": "two words", "b": None}] * 30_000


@pytest.mark.parametrize("separator", " \t,;")
@pytest.mark.parametrize("name", ['"{}"', "{}", '"car {}"'])
def test_r_leaves_out_the_name_above_its_row_names(tmp_path, separator, name):
    lines = [['"x"', '"s"', '"y"']]
    lines += [[name.format(i), f"{i}.5", f'"a \\"{i % 2}\\""', str(i % 2)] for i in range(1, 30)]
    path = saved(tmp_path, "".join(separator.join(line) + "\n" for line in lines))
    assert rows(path, ["x", "s", "y"])[0] == {"x": "1.5", "s": 'a "1"', "y": "1"}
    assert unaided(path)[0] == 29


def test_a_header_that_lacks_a_name_is_not_taken_for_r_s(tmp_path):
    path = saved(tmp_path, "x,y\n" + "".join(f"{i}.5,{i % 2},7\n" for i in range(30)))
    with pytest.raises(ValueError, match="found 3 fields, but the header has 2"):
        op.replay(path, label="y")


@pytest.mark.parametrize("plain_rows", [0, 30_000])
def test_backslashes_escape_quotes_however_late_they_start(tmp_path, plain_rows):
    texts = [
        'a "b", c',
        '5"',
        '"',
        '""',
        '5", more',
        'two\n"lines"',
        '"a\\b"',
        '{"k": "v"}',
        '"a"\\',
    ]
    escaped = [text.replace("\\", "\\\\").replace('"', '\\"') for text in texts]
    body = "p,1,p\n" * plain_rows + "".join(f'"{text}",0,"{text}"\n' for text in escaped)
    found = rows(saved(tmp_path, "s,y,t\n" + body), ["s", "t"])
    assert found[plain_rows:] == [{"s": text, "t": text} for text in texts]


def test_a_backslash_before_a_quote_in_standard_csv_is_text(tmp_path):
    texts = ["C:\\a\\", "\\", json.dumps({"k": 'a "b", c'}), 'say \\"hi\\" now', "", "two\nlines\\"]
    rng, out = random.Random(0), io.StringIO()
    expected = [{"y": "1", "a": rng.choice(texts), "b": rng.choice(texts)} for _ in range(300)]
    writer = csv.DictWriter(out, ["y", "a", "b"], quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(expected)
    assert rows(saved(tmp_path, out.getvalue()), ["y", "a", "b"]) == expected


ARFF = r"""% A remark
@RELATION 'the weather'
@attribute 'wind speed' NUMERIC
@Attribute note string
@attribute play{no,'yes, please'}

@DATA
1.5, 'it\'s, fine' , no % a remark
% another
?,"a 'b'",'yes, please'
{0 2, 2 'yes, please'}
{1 50%}
3,a
4,b,no,{2}
{2 no, 0 1}
"""


def test_arff_names_quotes_gaps_and_sparse_rows(tmp_path):
    records, bad = read(saved(tmp_path, ARFF), ["wind speed", "note", "play"])
    assert [list(record.values()) for record in records] == [
        ["1.5", "it's, fine", "no"],
        [None, "a 'b'", "yes, please"],
        ["2", "0", "yes, please"],
        ["0", "50%", "no"],
    ]
    causes = ["line 13: found 2 fields", "line 14: a weight", "line 15: a sparse row"]
    assert [cause in message for cause, message in zip(causes, bad, strict=True)] == [True] * 3


def test_arff_declarations_may_be_long(tmp_path):
    head = "".join(f"@attribute word_number_{i} numeric\n" for i in range(6000))
    path = saved(tmp_path, f"@relation r\n{head}@data\n" + "{5999 4}\n{}\n" * 50)
    assert column(path, "word_number_5999") == ["4", "0"] * 50


def test_arff_columns_may_be_asked_for_by_position(tmp_path):
    path = saved(tmp_path, "@relation r\n@attribute x real\n@attribute y real\n@data\n1,2\n3,4\n")
    assert column(path, "1") == column(path, "y") == ["2", "4"]


def test_a_public_arff_file_agrees_with_scipy(data_dir):
    path = data_dir / "uci/balance-scale.arff"
    table, header = arff.loadarff(path)
    found = rows(path, header.names())
    assert [tuple(map(float, list(row.values())[:4])) for row in found] == [
        row[:4] for row in table.tolist()
    ]
    assert [row["class"].encode() for row in found] == table["class"].tolist()


@pytest.mark.parametrize("length", [20, 30_000])
@pytest.mark.parametrize(
    "foot",
    [
        "Total,7.5, --,200",
        ",Sum:,,$9",
        "GRAND TOTAL,NA,,1e3\n,,,\n",
        "Total: all ads,1,,9",
        "Gesamt (3),1,,9",
    ],
)
def test_a_row_of_totals_is_left_out_with_a_note(tmp_path, length, foot):
    body = "".join(f"{row},{row % 7}.5,on,{row % 2}\n" for row in range(length))
    path = saved(tmp_path, f"account,x,status,y\n{body}{foot}\n")
    report = op.replay(path, label="y")
    assert (report.rows, report.task) == (length, "binary")
    assert "totals" in str(report.notes)
    assert "totals" in str(op.predict(report.model, path, tmp_path / "p.csv")["notes"])


@pytest.mark.parametrize(
    "body",
    [
        "Esso,1,2\nTotal,0,3\nShell,1,4\n",
        "Total,1,2\nEsso,0,3\nTotal,1,4\n",
        "Esso,1,a\nShell,0,b\nTotal,1,c\n",
    ],
)
def test_a_value_called_total_is_data(tmp_path, body):
    assert len(column(saved(tmp_path, "brand,y,x\n" + body), "brand")) == 3


LOGS = {
    "csv": ("y,café\n", "{},{}\n"),
    "jsonl": ("", '{{"y": {}, "café": "{}"}}\n'),
    "vw": ("", "{} |café {}\n"),
    "arff": ("@attribute y real\n@attribute café string\n@data\n", "{},'{}'\n"),
    "log": ("#Fields: y café\n", "{} {}\n"),
}


def accented_log(kind):
    head, line = LOGS[kind]
    return head + "".join(line.format(i % 2, ["€", "é", "e"][i % 3]) for i in range(60))


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize(
    ("codec", "mark", "option"),
    [
        ("utf-16-le", "\ufeff", None),
        ("utf-16-be", "\ufeff", "cp1252"),
        ("utf-8", "\ufeff", "cp1252"),
        ("utf-16-le", "", "utf_16_le"),
        ("cp1252", "", "cp1252"),
        ("iso8859_15", "", "ISO-8859-15"),
    ],
)
def test_every_text_format_is_decoded(tmp_path, kind, codec, mark, option):
    label, text = None if kind == "vw" else "y", accented_log(kind)
    model = op.replay(plain := saved(tmp_path, text, f"plain.{kind}"), label=label).model
    path = saved(tmp_path, gzip.compress((mark + text).encode(codec)), f"other.{kind}.gz")
    assert np.array_equal(
        predictions(path, label=label, encoding=option), predictions(plain, label=label)
    )
    op.predict(model, plain, expected := tmp_path / "expected.csv")
    with ThreadPoolExecutor(1) as executor:
        op.predict(model, path, tmp_path / "found.csv", encoding=option, executor=executor)
    assert (tmp_path / "found.csv").read_text() == expected.read_text()


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("name", ["café", "cafe"])
def test_bytes_that_are_not_utf_8_name_the_option(tmp_path, kind, name):
    path = saved(tmp_path, accented_log(kind).replace("café", name).encode("cp1252"), f"a.{kind}")
    with pytest.raises(ValueError, match=r'not UTF-8.*encoding="cp1252"'):
        op.replay(path, label=None if kind == "vw" else "y")


def test_a_stray_byte_costs_one_row_unless_bytes_are_asked_for(tmp_path):
    path = saved(tmp_path, b'y,s\n1,a\n0,"b\n\xff"\n# caf\xe9\n1,c\n')
    records, bad = read(path, ["s"])
    assert (records, len(bad), "line 3" in bad[0]) == ([{"s": "a"}, {"s": "c"}], 1, True)
    assert op.replay(path, label="y", encoding="bytes").rows == 3
    with pytest.raises(ValueError, match='encoding "klingon" is unknown'):
        op.replay(path, label="y", encoding="klingon")
