"""Against an S3 server, behind a relay that can be switched off."""

import contextlib
import os
import socket
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import textnets
from tests.cluster.local_cluster import s3_server, s3_uri
from tests.support import SMALL_LM, free_port, wait_for
from textnets.io.storage import Location

pytestmark = pytest.mark.integration
# Three attempts, which is what pyarrow makes by itself, last about six seconds.
OUTAGE_SECONDS = float(os.environ.get("TEXTNETS_TEST_OUTAGE_SECONDS", 12))


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads, block_on_close = True, False
    is_up, sent = True, b""

    def finish_request(self, client, _):
        def pass_on(source, target):
            with contextlib.suppress(OSError):
                while (data := source.recv(2**16)) and self.is_up:
                    self.sent += data[:1000] if source is client else b""
                    target.sendall(data)
            for end in (source, target):
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

        with socket.create_connection(("127.0.0.1", self.target)) as server:
            threading.Thread(target=pass_on, args=(server, client), daemon=True).start()
            pass_on(client, server)

    def uri(self, path):
        return s3_uri(self.server_address[1], path)


@pytest.fixture(scope="module")
def relay():
    with (
        pytest.MonkeyPatch.context() as patch,
        s3_server(patch) as port,
        Relay(("127.0.0.1", free_port()), None) as relay,
    ):
        relay.target = port
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay
        relay.shutdown()


def test_an_object_is_written_in_place_and_whole_or_not_at_all(relay):
    target, content = Location.of(relay.uri("out/big.gz")), os.urandom(12_000_000)
    with target.writing() as file:
        file.write(content)
    with pytest.raises(KeyboardInterrupt), target.writing() as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert target.read_bytes() == content and target.parent.files() == [target]
    assert b"PUT /bucket/out/big.gz" in relay.sent and b"x-amz-copy-source" not in relay.sent


def test_a_wrong_address_is_not_retried_for_minutes(relay):
    with pytest.raises(textnets.UserError, match="Cannot reach"):
        Location.of(s3_uri(free_port(), "x"))


@pytest.mark.timeout(1500 + OUTAGE_SECONDS)
@pytest.mark.slow
def test_a_sweep_rides_out_an_outage(relay, ray_session, corpus):
    settings = SMALL_LM | {"num_samples": 1, "train.lr": 0.01}
    runs = Location.of(s3_uri(relay.target, "storage/runs"))

    def saved():
        return {file.name for file in runs.files() if file.name.startswith("step-")}

    with ThreadPoolExecutor() as pool:
        options = {"settings": settings, "storage": relay.uri("storage")}
        sweep = pool.submit(textnets.tune, "char_lstm", corpus, "patient", **options)
        wait_for(lambda: saved() or sweep.done())
        relay.is_up = False
        time.sleep(OUTAGE_SECONDS)
        assert "step-000000600.json" not in saved() and not sweep.done()
        relay.is_up = True
        (trial,) = sweep.result()["trials"]
    assert (trial["status"], trial["steps"]) == ("finished", 600)
