import gzip
import os
import subprocess
import sys
import threading
import time

import pyarrow as pa
import pytest
from reading import read, rows, saved, unaided

NAMES = ["y", "x"]
TEXT = ("y,x\n" + "".join(f"{i % 2},{i:040}\n" for i in range(9000))).encode()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("compress", [gzip.compress, zstd])
def test_compressed_files_of_several_members(tmp_path, compress):
    packed = compress(TEXT[:1001]) + compress(TEXT[1001:])
    assert rows(saved(tmp_path, packed, "packed"), NAMES) == rows(saved(tmp_path, TEXT), NAMES)


@pytest.mark.parametrize("compress", [gzip.compress, zstd])
@pytest.mark.parametrize("lost", [3, 1000])
def test_truncation_is_a_bad_row_after_the_whole_ones(tmp_path, compress, lost):
    records, bad = read(path := saved(tmp_path, compress(TEXT)[:-lost], "packed"), NAMES)
    assert records == rows(saved(tmp_path, TEXT), NAMES)[: len(records)]
    assert bad == [f"{path}, line {len(records) + 2}: the compressed file is truncated"]


def test_a_damaged_file_is_refused(tmp_path):
    packed = bytearray(gzip.compress(TEXT))
    packed[-6] ^= 1
    with pytest.raises(ValueError, match="damaged"):
        read(saved(tmp_path, bytes(packed)), NAMES)


def test_folders_and_globs_come_in_natural_order(tmp_path):
    saved(tmp_path, "x,y\n10,1\n", "day-10.csv")
    saved(tmp_path, "y;x\n0;2\n", "day-2.csv")
    saved(tmp_path, "", "day-3.csv")
    saved(tmp_path, "done", "_SUCCESS")
    expected = [{"x": "2", "y": "0"}, {"x": "10", "y": "1"}]
    assert rows(tmp_path, NAMES) == rows(f"{tmp_path}/*", NAMES) == expected
    with pytest.raises(FileNotFoundError, match="No file matches"):
        rows(f"{tmp_path}/*.tsv", NAMES)


def test_files_with_and_without_a_header_do_not_mix(tmp_path):
    with pytest.raises(ValueError, match="b: it has no header"):
        unaided([saved(tmp_path, "y,x\n1,2\n", "a"), saved(tmp_path, "1,2\n0,3\n", "b")])


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
def test_a_slow_pipe_gives_the_records_of_a_file(tmp_path, compress, codec):
    os.mkfifo(pipe := tmp_path / "pipe")
    data = compress(TEXT.decode().encode(codec))

    def write():
        with pipe.open("wb", buffering=0) as out:
            for start, end in [(0, 1), (1, 7), (7, 300), (300, None)]:
                out.write(data[start:end])
                time.sleep(0.1)

    threading.Thread(target=write, daemon=True).start()
    assert rows(pipe, NAMES) == rows(saved(tmp_path, TEXT), NAMES)


def test_zstd_with_a_long_window(tmp_path):
    # A frame that declares a window of 2 GiB, as --long=31 does, and then one raw block.
    text = b"y,x\n1,2\n"
    frame = b"\x28\xb5\x2f\xfd\x00" + bytes([21 << 3]) + (len(text) << 3 | 1).to_bytes(3, "little")
    assert rows(saved(tmp_path, frame + text), NAMES) == [{"y": "1", "x": "2"}]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("kind", ["blank lines", "huge bad rows", "small files"])
def test_the_sample_is_bounded_in_bytes(tmp_path, kind):
    if kind == "small files":
        for number in range(3000):
            saved(tmp_path, f"y,x\n{number % 2},a\n", f"{number}.csv")
    else:
        filler = b"\n" * 10**6 if kind == "blank lines" else b"a" * 10**6 + b"\n"
        count = 20 if kind == "blank lines" else 200
        saved(tmp_path, gzip.compress(TEXT[:200_024]) + gzip.compress(filler) * count)
    script = (
        f"import onepass; onepass.replay({str(tmp_path)!r}, 'ftrl', label='y', on_error='skip');"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 200_000
