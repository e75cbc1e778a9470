import gzip
import json
import random

import numpy as np
import pytest
from reading import read, rows, saved
from sklearn.datasets import load_svmlight_file
from sklearn.utils import murmurhash3_32


def flat(value, name=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from flat(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value:
            yield from flat(item, name)
    elif value is not None:
        yield name, value if isinstance(value, str | bool) else json.dumps(value)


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
    objects = [random_value(rng, 0) for _ in range(4000)]
    style = {"ensure_ascii": seed % 2, "separators": (",", ":") if seed < 2 else None}
    path = saved(tmp_path, "".join(json.dumps(item, **style) + "\r\n" for item in objects))
    assert read(path) == ([(n, list(flat(item))) for n, item in enumerate(objects, 1)], [])


def test_bad_json_lines(tmp_path):
    lines = ['{"a":1}', '{"a":1,', "[1]", '{"a":' + "[" * 100, '{"a":1} x', '{"a":01}', '{"a":2}']
    records, bad = read(saved(tmp_path, "\n".join(lines), "log.jsonl"))
    assert records == [(1, [("a", "1")]), (7, [("a", "2")])]
    causes = ["not JSON", "not a JSON object", "nested more than 64", "not JSON", "not JSON"]
    for line, (message, cause) in enumerate(zip(bad, causes, strict=True), 2):
        assert f"line {line}: " in message
        assert cause in message
    with pytest.raises(ValueError, match="one JSON document"):
        read(saved(tmp_path, json.dumps([{"a": 1}], indent=1)))


def test_libsvm_agrees_with_scikit_learn(tmp_path):
    rng, lines = random.Random(0), ["# made up"]
    for _ in range(4000):
        indices = sorted(rng.sample(range(999), rng.randrange(12)))
        pairs = [f"{i}:{rng.choice([1, rng.gauss(0, 1), 1e-7])}" for i in indices]
        words = [rng.choice(["+1", "-1", "2.5"]), *rng.choice([[], ["qid:3"]]), *pairs]
        lines.append(rng.choice(" \t").join(words) + rng.choice(["", " ", " # a:b | c", "\r"]))
    path = saved(tmp_path, "\n".join(lines))
    X, y = load_svmlight_file(path, zero_based=True)
    records, bad = read(path)
    assert bad == []
    assert [cells[0] for _, cells in records] == [("label", label) for label in y]
    features = [(int(name), value) for _, cells in records for _, (name, value) in cells[1:]]
    assert features == list(zip(X.indices, X.data, strict=True))
    assert [len(cells) - 1 for _, cells in records] == list(np.diff(X.indptr))


@pytest.mark.parametrize("line", ["1 3", "1 a:1", "1 3:x", "1,2 3:1", "1 | 3:1", "1|3:1"])
def test_bad_libsvm_lines(tmp_path, line):
    records, bad = read(saved(tmp_path, f"1 1:1\n{line}\n0 2:1\n", "log.libsvm"))
    assert ([line for line, _ in records], len(bad)) == ([1, 3], 1)


def test_vw_line(tmp_path):
    path = saved(tmp_path, "-1 2 0.5 'row|a:2 x y:1.5 | z |label w\n| z\n")
    head = [("label", -1), ("weight", 2), ("initial", 0.5), ("tag", "row")]
    body = [("a", ("x", 2)), ("a", ("y", 3)), ("", ("z", 1)), ("|label", ("w", 1))]
    records, _ = read(path)
    assert (dict(records[0][1][:4]), records[0][1][4:]) == (dict(head), body)
    assert rows(path)[1] == {"": ("z", 1)}


@pytest.mark.parametrize("line", ["1 a b", "1 2 3 4 5 |a", "1:0.5:1 | a", "1 |a:x b", "1\t|a b"])
def test_bad_vw_lines(tmp_path, line):
    records, bad = read(saved(tmp_path, f"1 | a\n{line}\n0 | b\n", "log.vw"))
    assert ([line for line, _ in records], len(bad)) == ([1, 3], 1)


def assert_read_as_vw_does(path, lines):
    vw = pytest.importorskip("vowpalwabbit").Workspace(quiet=True, noconstant=True, b=24)
    records, bad = read(path)
    assert bad == []
    for line, (_, cells) in zip(lines, records, strict=True):
        example, head = vw.parse(line), dict(cells)
        assert example.get_tag() == head.get("tag", "")
        assert example.get_simplelabel_weight() == pytest.approx(head.get("weight", 1))
        assert example.get_simplelabel_initial() == pytest.approx(head.get("initial", 0))
        assert example.get_simplelabel_label() == pytest.approx(head.get("label", 3.4028235e38))
        theirs = sorted((index % 2**24, value) for index, value in example.iter_features())
        ours = []
        for space, cell in cells:
            if isinstance(cell, tuple) and cell[1] != 0:
                index = vw.hash_space(space) if space else 0
                name, _, word = cell[0].partition(":")
                if word:
                    index = murmurhash3_32(name, index, positive=True)
                ours.append((vw.hash_feature(word or name, index) % 2**24, cell[1]))
        np.testing.assert_allclose(sorted(ours), theirs, rtol=1e-5)
        vw.finish_example(example)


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
