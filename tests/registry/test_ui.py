import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import requests

from tests.support import free_port, kill_tree, start
from textnets.registry.store import Store

MODELS = "api/2.0/mlflow/registered-models"


@pytest.fixture(scope="module")
def link(classifier):
    process = start("ui", "--port", free_port())
    try:
        yield re.search(r"http\S+", next(line for line in process.stderr if "token=" in line))[0]
    finally:
        kill_tree(process)


@pytest.fixture
def neighbour():
    """Another server on 127.0.0.1, with the headers of every request that it gets."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(dict(self.headers))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", received
        server.shutdown()


def test_the_ui_answers_only_those_who_have_its_token(link):
    root, _, token = link.partition("?token=")
    move = {"name": "topics", "alias": "stolen", "version": "1"}
    cookie = f"textnets-{urlsplit(root).port}={token}"
    for base in (root, f"{root}guess/", f"{root}{token[:-1]}/", f"{root}%ff/"):
        for headers in ({}, {"Authorization": "Bearer é"}, {"Cookie": cookie}):
            assert requests.get(f"{base}{MODELS}/search?token=", headers=headers).status_code == 401
            moved = requests.post(f"{base}{MODELS}/alias", json=move, headers=headers)
            assert moved.status_code == 401
    bearer = {"Authorization": f"Bearer {token}"}
    assert "topics" in requests.get(f"{root}{MODELS}/search", headers=bearer).text
    page = requests.get(link)
    assert "MLflow" in page.text and "topics" in requests.get(f"{page.url}{MODELS}/search").text
    file = {"name": "topics", "version": 1, "path": "MLmodel"}
    assert "python_function" in requests.get(f"{page.url}model-versions/get-artifact", file).text


def test_a_browser_shows_the_runs_and_tells_another_port_nothing(link, classifier, neighbour):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    root, _, token = link.partition("?token=")
    address, received = neighbour
    run = Store.open().client.get_run(classifier["run_id"]).info
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=chromium).new_context()
        context.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda x: x.abort())
        page, refused = context.new_page(), []
        page.set_default_timeout(300_000)  # against hangs, on a machine that other tests keep busy
        page.on("response", lambda x: x.status == 401 and refused.append(x.url))
        page.goto(f"{link}#/experiments/{run.experiment_id}/runs")
        page.get_by_text(run.run_name).first.wait_for()
        page.goto(f"{root}{token}/#/experiments/{run.experiment_id}/runs/{run.run_id}")
        page.get_by_text("val_accuracy").first.wait_for()
        assert not refused
        page.evaluate("address => { location.href = address }", address)
        page.wait_for_url(address)
    assert received and token not in str(received)
    for headers in received:
        replayed = {name: value for name, value in headers.items() if name != "Host"}
        assert requests.get(f"{root}{MODELS}/search", headers=replayed).status_code == 401
