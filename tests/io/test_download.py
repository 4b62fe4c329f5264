import http.server
import threading

import pytest

from textnets.io.download import download
from textnets.io.storage import Location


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
        download("reuters", Location.of(tmp_path))
        download("reuters", Location.of(tmp_path))
        server.shutdown()
    assert ranges == [None, "bytes=131072-"]
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [
        ("reuters.zip", content)
    ]
