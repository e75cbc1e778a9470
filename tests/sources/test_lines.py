import gzip
import json
import random
from collections import defaultdict

import numpy as np
import pytest
from reading import predictions, read, saved
from sklearn.datasets import load_svmlight_file

import onepass as op

RATE = 1e-3
PLAIN_SGD = op.SGDRegressor(penalty=None, fit_intercept=False, learning_rate="constant", eta0=RATE)


def assert_has_the_rows(path, rows):
    """Plain SGD must predict as on `rows`, each a label, a weight, an offset and features."""
    weights, expected = defaultdict(float), []
    for label, weight, offset, features in rows:
        expected.append(offset + sum(weights[key] * value for key, value in features))
        for key, value in features if label is not None else ():
            weights[key] += RATE * weight * (label - expected[-1]) * value
    found = predictions(path, PLAIN_SGD, bits=26)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def random_value(rng, depth):
    kind = rng.randrange(8 if depth < 3 else 6) if depth else 7
    if kind == 6:
        return [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    if kind == 7:
        keys = rng.sample(["a", "b", "ab", "é", 'q"', "a long key, with: marks"], rng.randrange(5))
        return {key: random_value(rng, depth + 1) for key in sorted(keys)}
    text = "".join(rng.choices(rng.choice(["ab{}[],: ", 'a"\\\né😀']), k=rng.randrange(9)))
    return [None, rng.random() < 0.5, rng.randrange(-9, 10**22), rng.gauss(0, 1e-4), text, 7][kind]


@pytest.mark.parametrize("seed", range(4))
def test_json_lines_agree_with_the_json_module(tmp_path, seed):
    rng = random.Random(seed)
    objects = [random_value(rng, 0) | {"y": rng.randrange(2)} for _ in range(4000)]
    style = {"ensure_ascii": seed % 2, "separators": (",", ":") if seed < 2 else None}
    lines = [json.dumps(item, **style) + "\r\n" for item in objects]
    expected = predictions([json.loads(line, parse_float=str) for line in lines], label="y")
    assert np.array_equal(predictions(saved(tmp_path, "".join(lines)), label="y"), expected)


def test_bad_json_lines(tmp_path):
    lines = ['{"a":1}', '{"a":1,', "[1]", '{"a":' + "[" * 100, '{"a":1} x', '{"a":01}', '{"a":2}']
    records, bad = read(saved(tmp_path, "\n".join(lines), "log.jsonl"), ["a"])
    assert records == [{"a": "1"}, {"a": "2"}]
    causes = ["not JSON", "not a JSON object", "nested more than 64", "not JSON", "not JSON"]
    for line, (message, cause) in enumerate(zip(bad, causes, strict=True), 2):
        assert f"line {line}: " in message
        assert cause in message
    with pytest.raises(ValueError, match="one JSON document"):
        read(saved(tmp_path, json.dumps([{"a": 1}], indent=1)), ["a"])


def test_libsvm_agrees_with_scikit_learn(tmp_path):
    rng, lines = random.Random(0), ["# made up"]
    for _ in range(4000):
        indices = sorted(rng.sample(range(999), rng.randrange(12)))
        pairs = [f"{i}:{rng.choice([1, rng.gauss(0, 1), 1e-7])}" for i in indices]
        words = [rng.choice(["+1", "-1", "2.5"]), *rng.choice([[], ["qid:3"]]), *pairs]
        lines.append(rng.choice(" \t").join(words) + rng.choice(["", " ", " # a:b | c", "\r"]))
    path = saved(tmp_path, "\n".join(lines))
    X, y = load_svmlight_file(path, zero_based=True)
    features = [list(zip(row.indices, row.data, strict=True)) for row in X]
    assert_has_the_rows(path, [(label, 1, 0, row) for label, row in zip(y, features, strict=True)])


@pytest.mark.parametrize("line", ["1 3", "1 a:1", "1 3:x", "1,2 3:1", "1 | 3:1", "1|3:1"])
def test_bad_libsvm_lines(tmp_path, line):
    records, bad = read(saved(tmp_path, f"1 1:1\n{line}\n0 2:1\n", "log.libsvm"), ["label"])
    assert (records, len(bad)) == ([{"label": 1}, {"label": 0}], 1)


@pytest.mark.parametrize("name", ["log", "log.ffm"])
def test_each_libffm_field_is_a_namespace(tmp_path, name):
    rng, lines, rows = random.Random(0), ["# made up"], []
    for _ in range(4000):
        keys = [
            (rng.randrange(12), rng.choice([3, 40, 10**12])) for _ in range(rng.randrange(1, 9))
        ]
        features = [(key, rng.choice([1, rng.gauss(0, 1), 1e-7])) for key in keys]
        label = rng.choice(["+1", "-1", "0", "2.5"])
        words = [label, *(f"{field}:{index}:{value}" for (field, index), value in features)]
        lines.append(rng.choice(" \t").join(words) + rng.choice(["", " ", " # a:b | c", "\r"]))
        rows.append((float(label), 1, 0, features))
    assert_has_the_rows(saved(tmp_path, "\n".join(lines), name), rows)


def test_libffm_fields_are_crossed_and_served_as_vw_namespaces_are(tmp_path):
    pairs = [(a, b) for a in range(2) for b in range(2)] * 50
    ffm = saved(tmp_path, "".join(f"{a ^ b} 0:{a}:1 7:{b}:0.5\n" for a, b in pairs), "a")
    vw = saved(tmp_path, "".join(f"{a ^ b} |0 {a} |7 {b}:0.5\n" for a, b in pairs), "b")
    assert np.array_equal(predictions(ffm, interactions="0:7"), predictions(vw, interactions="0:7"))
    model = op.replay(ffm, interactions="0:7").model
    assert model.predict_one({"0": {"1": 1}, "7": {"0": 0.5}}) == 1
    unlabelled = saved(tmp_path, "0:1:1 7:0:0.5\n0:1:1 7:1:0.5\n", "test.ffm")
    assert list(op.predict(model, unlabelled)["predictions"]["prediction"].round()) == [1, 0]


def test_a_table_of_times_is_not_libffm(tmp_path):
    path = saved(tmp_path, "y start\n1 12:30:45\n0 13:00:10\n1 14:05:00\n")
    assert read(path, ["start"])[0][0] == {"start": "12:30:45"}


@pytest.mark.parametrize("word", ["3:1", "a:3:1", "0:a:1", "0::1", ":3:1", "0:3:", "0:3:1:1", "|"])
def test_bad_libffm_lines(tmp_path, word):
    records, bad = read(saved(tmp_path, f"1 0:1:1\n\n1 {word}\n0 2:1:1\n"), ["label"])
    assert records == [{"label": 1}, {"label": 0}]
    assert len(bad) == 1
    assert "line 3: expected field:index:value" in bad[0]


@pytest.mark.parametrize("line", ["1 a b", "1 2 3 4 5 |a", "1:0.5:1 | a", "1 |a:x b", "1\t|a b"])
def test_bad_vw_lines(tmp_path, line):
    records, bad = read(saved(tmp_path, f"1 | a\n{line}\n0 | b\n", "log.vw"), ["label"])
    assert (records, len(bad)) == ([{"label": 1}, {"label": 0}], 1)


def assert_read_as_vw_does(path, lines):
    vw = pytest.importorskip("vowpalwabbit").Workspace(quiet=True, noconstant=True, b=24)
    rows, tags = [], []
    for line in lines:
        example = vw.parse(line)
        label = example.get_simplelabel_label()
        head = example.get_simplelabel_weight(), example.get_simplelabel_initial()
        rows.append((label if label < 1e38 else None, *head, list(example.iter_features())))
        tags.append(example.get_tag())
        vw.finish_example(example)
    assert_has_the_rows(path, rows)
    assert [row["tag"] or "" for row in read(path, ["tag"])[0]] == tags


def test_random_lines_are_read_as_vw_reads_them(tmp_path):
    rng, lines = random.Random(0), []
    heads = ["1 ", "-1 2 ", "0.5 2 -1 ", "1 't ", "1 2 t", "", "'t ", "1  3 't"]
    features = ["a", "b:2", "7:-1e-2", "c:.5", "d:0", "e:word", ":3", "é", "f=g", "#", "", "\th"]
    for _ in range(500):
        spaces = rng.sample(["", "a", "ab", "n:2", "m:-0.5"], rng.randrange(1, 4))
        groups = [" ".join([space, *rng.choices(features, k=rng.randrange(6))]) for space in spaces]
        lines.append(rng.choice(heads) + "".join(f"|{group} " for group in groups))
    assert_read_as_vw_does(saved(tmp_path, "\n".join(lines), "log.vw"), lines)


@pytest.mark.parametrize(
    "name", ["0002.dat.gz", "0080.dat", "fw_train.vw", "houses", "0001.dat.gz"]
)
def test_public_files_are_read_as_vw_reads_them(data_dir, name):
    data = (data_dir / "vw" / name).read_bytes()
    lines = (gzip.decompress(data) if name.endswith(".gz") else data).decode().splitlines()
    assert_read_as_vw_does(data_dir / "vw" / name, [line for line in lines if line.strip()])
