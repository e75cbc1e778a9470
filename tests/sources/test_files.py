import gzip
import os
import random
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import blocks, read, rows, saved

TEXT = ("y,x\n" + "".join(f"{i % 2},{i:040}\n" for i in range(9000))).encode()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("compress", [gzip.compress, zstd])
def test_compressed_files_of_several_members(tmp_path, compress):
    packed = compress(TEXT[:1001]) + compress(TEXT[1001:])
    assert read(saved(tmp_path, packed, "packed")) == read(saved(tmp_path, TEXT))


@pytest.mark.parametrize("compress", [gzip.compress, zstd])
@pytest.mark.parametrize("lost", [3, 1000])
def test_truncation_is_a_bad_row_after_the_whole_ones(tmp_path, compress, lost):
    records, bad = read(path := saved(tmp_path, compress(TEXT)[:-lost], "packed"))
    assert records == read(saved(tmp_path, TEXT))[0][: len(records)]
    assert bad == [f"{path}, line {len(records) + 2}: the compressed file is truncated"]


def test_a_damaged_file_is_refused(tmp_path):
    packed = bytearray(gzip.compress(TEXT))
    packed[-6] ^= 1
    with pytest.raises(ValueError, match="damaged"):
        read(saved(tmp_path, bytes(packed)))


def test_folders_and_globs_come_in_natural_order(tmp_path):
    saved(tmp_path, "x,y\n10,1\n", "day-10.csv")
    saved(tmp_path, "y;x\n0;2\n", "day-2.csv")
    saved(tmp_path, "", "day-3.csv")
    saved(tmp_path, "done", "_SUCCESS")
    expected = [{"x": "2", "y": "0"}, {"x": "10", "y": "1"}]
    assert rows(tmp_path) == rows(f"{tmp_path}/*") == expected
    with pytest.raises(FileNotFoundError, match="No file matches"):
        rows(f"{tmp_path}/*.tsv")


def test_files_with_and_without_a_header_do_not_mix(tmp_path):
    with pytest.raises(ValueError, match="b: it has no header"):
        rows([saved(tmp_path, "y,x\n1,2\n", "a"), saved(tmp_path, "1,2\n0,3\n", "b")])


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_slow_pipe_gives_the_records_of_a_file(tmp_path, compress):
    os.mkfifo(pipe := tmp_path / "pipe")
    data = compress(TEXT)

    def write():
        with pipe.open("wb", buffering=0) as out:
            for start, end in [(0, 1), (1, 7), (7, 300), (300, None)]:
                out.write(data[start:end])
                time.sleep(0.1)

    threading.Thread(target=write, daemon=True).start()
    assert read(pipe) == read(saved(tmp_path, TEXT))


@pytest.mark.parametrize("kind", ["files", "parquet", "frame", "dicts"])
def test_reading_resumes_after_any_block(tmp_path, kind):
    table = pa.table({"x": range(9000)})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=5000)
    source = {
        "files": [saved(tmp_path, gzip.compress(TEXT)[:-9], "a"), saved(tmp_path, TEXT, "b")],
        "parquet": tmp_path / "t.parquet",
        "frame": table,
        "dicts": table.to_pylist()[:3000],
    }[kind]
    whole = blocks(source)
    assert len(whole) > 2
    for done, block in enumerate(whole, 1):
        records, bad = read(source, block[2])
        assert records == [record for later in whole[done:] for record in later[0]]
        assert bad == [row for later in whole[done:] for row in later[1]]


def test_blocks_of_short_rows_are_bounded(tmp_path):
    found = blocks(saved(tmp_path, "y,x\n" + '1,"\n"\n0,2\n' * 9000), expected=["y"])
    assert max(len(block[0]) for block in found) <= 4096
    assert [line for block in found for line, _ in block[0]][1::2] == list(range(4, 27002, 3))


def test_mutated_files_never_crash_a_reader(tmp_path):
    rng = random.Random(0)
    seeds = [b'y;x\n1;"a\n""b"\n0;1.234,5\n', b"1 2 't|a:2 b:1 :3 | c\n", b"1 qid:1 2:3 # c\n"]
    seeds.append(b'{"a":1,"b":"c","d":{"e":[null,"\\n"]}}\n{"a": true}\n')
    for _ in range(2000):
        data = bytearray(rng.choice(seeds) * rng.randrange(1, 6))
        for _ in range(rng.randrange(1, 6)):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(2)] = rng.choices(b'",;:|{}[\\ \t\r\n#1\xff', k=2)
        try:
            records, bad = read(saved(tmp_path, bytes(data)))
        except ValueError:
            continue
        assert len(records) + len(bad) <= data.count(b"\n") + data.count(b"\r") + 1


def test_a_changed_input_is_noticed(tmp_path):
    position = blocks(saved(tmp_path, TEXT))[0][2]
    for changed in [TEXT.replace(b"0077\n", b"0078\n", 1), TEXT + b"1,2\n", TEXT[:100]]:
        with pytest.raises(ValueError, match="has changed"):
            read(saved(tmp_path, changed), position)
    with pytest.raises(ValueError, match="has changed"):
        read([{"x": 2}], blocks([{"x": 1}])[0][2])
