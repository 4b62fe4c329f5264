import gc
import os
import shutil
import tempfile
from pathlib import Path

# Before anything imports Ray or MLflow: neither may contact anything but 127.0.0.1.
_HOME = tempfile.TemporaryDirectory(prefix="textnets-tests-")
Path(_HOME.name, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
for _name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "TEXTNETS_STORAGE", "TEXTNETS_GPUS_PER_WORKER"):
    os.environ.pop(_name, None)
os.environ.setdefault(
    "HF_HOME", f"{os.environ.get('XDG_CACHE_HOME', Path.home() / '.cache')}/huggingface"
)
os.environ.update(
    HF_HUB_OFFLINE="1",
    HOME=_HOME.name,
    TEXTNETS_HOME=f"{_HOME.name}/textnets",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    MLFLOW_DISABLE_TELEMETRY="true",
    DO_NOT_TRACK="true",
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    GOMP_SPINCOUNT="2000",  # as textnets would set it, were it imported before torch
)

# So that every processor takes the same paths: the C kernels, in float32 unless a test asks.
os.environ.setdefault("CC", "gcc")
os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")

# Most of the tests' time goes on starting processes, so each should import as fast as it can.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
_PATHS = str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _PATHS))
gc.set_threshold(100_000)

if "PYTEST_XDIST_WORKER" in os.environ:  # Threads wait for each other while other tests hold cores.
    os.environ.update(OMP_NUM_THREADS="1", TEXTNETS_THREADS="1")

import hypothesis
import pytest
import torch

import textnets
from tests import support
from textnets.corpus.synthetic import synthetic_reviews

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded(request):
    if request.node.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    torch.manual_seed(0)


@pytest.fixture
def two_threads():
    """Other tests may have one thread, with which no kernel divides its work."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("TEXTNETS_TEST_DATA", support.ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public corpora are absent; see docs/contributing.md")
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Once Ray is up, every job goes through it. So the tests that share it come last."""
    items.sort(key=lambda item: "ray_session" in item.fixturenames)
    for item in items:  # a file's tests share fixtures, so one process takes them all
        group = "-".join([*item.path.parts[-2:], str("ray_session" in item.fixturenames)])
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def ray_session(corpus, language_model, classifier):
    """One Ray for all tests, started after the other fixtures have been made without it."""
    from tests.warm_workers import shared_ray

    with shared_ray():
        yield


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    return support.write_jsonl(
        tmp_path_factory.mktemp("raw") / "reviews.jsonl", synthetic_reviews(1200)
    )


@pytest.fixture(scope="session")
def corpus(reviews, tmp_path_factory):
    return textnets.prepare(reviews, tmp_path_factory.mktemp("corpus"))["corpus"]


@pytest.fixture(scope="session")
def language_model(corpus):
    return textnets.train("char-lstm", corpus, "lm", settings=support.SMALL_LM)


@pytest.fixture(scope="session")
def classifier(corpus):
    return textnets.train("token-densenet", corpus, "topics", settings=support.SMALL_CLASSIFIER)


@pytest.fixture(scope="session")
def dictionary(corpus, language_model):
    return textnets.train("dictionary", corpus, "units", settings=support.SMALL_DICTIONARY)


@pytest.fixture
def page():
    """An offline browser's page, which must raise no error and ask for nothing but its file."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, requested, errors = browser.new_context(offline=True).new_page(), [], []
        page.set_default_timeout(300_000)  # against hangs, on a machine that other tests keep busy
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", errors.append)
        yield page
        assert page.evaluate("window.hacked") is None and not errors
        fetched = {url.partition("#")[0] for url in requested if not url.startswith("data:")}
        assert fetched == {page.url.partition("#")[0]}
