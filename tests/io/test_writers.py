import csv
import http.server
import json
import threading

import pyarrow.parquet as pq
import pytest

from textnets.errors import RunError
from textnets.io.download import download
from textnets.io.storage import Location
from textnets.io.writers import write_rows

TEXTS = ["=1+1", "@cmd", "-- dashes", " =x", "-1", "+2.5", "a\nb", ""]


def write(path, *batches):
    write_rows(Location.of(path), batches, last=lambda name: name == "score")
    return path


def test_csv_defuses_formulas_and_leaves_numbers(tmp_path):
    with write(tmp_path / "a.csv", [{"text": text} for text in TEXTS]).open(newline="") as file:
        found = [row["text"] for row in csv.DictReader(file)]
    assert found == ["'=1+1", "'@cmd", "'-- dashes", "' =x", "-1", "+2.5", "a\nb", ""]


def test_json_lines_and_parquet_are_exact(tmp_path):
    rows = [{"text": text, "votes": [1, n], "score": 0.5} for n, text in enumerate(TEXTS)]
    assert list(map(json.loads, write(tmp_path / "a.jsonl", rows).read_text().splitlines())) == rows
    assert pq.read_table(write(tmp_path / "a.parquet", rows[:3], rows[3:])).to_pylist() == rows


def test_a_column_may_appear_late_or_change_type(tmp_path):
    path = write(
        tmp_path / "a.parquet", [{"id": 1, "score": 0.5}], [{"id": "x", "late": True, "score": 1.0}]
    )
    assert list(pq.read_table(path).to_pydict().items()) == [
        ("id", ["1", "x"]),
        ("late", [None, True]),
        ("score", [0.5, 1]),
    ]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    target = Location.of(tmp_path / "a.bin")
    target.write_bytes(b"old")
    with pytest.raises(RunError, match="free space"), target.writing() as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a.bin", b"old")]


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_broken_download_is_continued(honours_ranges, tmp_path, monkeypatch):
    content, ranges = bytes(range(256)) * 1024, []

    class Flaky(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            ranges.append(self.headers["Range"])
            start = int(ranges[-1][6:-1]) if ranges[-1] and honours_ranges else 0
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(content) - start))
            self.end_headers()
            self.wfile.write(content[start:] if len(ranges) > 1 else content[: 2**17])

    with http.server.HTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("TEXTNETS_MIRROR", f"http://127.0.0.1:{server.server_port}")
        download("reuters", tmp_path)
        download("reuters", tmp_path)
        server.shutdown()
    assert ranges == [None, "bytes=131072-"]
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [
        ("reuters.zip", content)
    ]
