"""Real processes, really killed."""

import json
import re
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

import textnets
from tests.cluster.local_cluster import s3_uri
from tests.support import (
    SMALL_LM,
    TRIAL_PROCESS,
    as_options,
    descendants,
    free_port,
    mlflow_server,
    result_of,
    run,
    same_weights,
    start,
    wait_for,
)
from textnets.io.storage import Location, home
from textnets.registry.store import Store

pytestmark = pytest.mark.integration
AGENTS = "ray::DashboardAgent", "ray::RuntimeEnvAgent"


@pytest.fixture(scope="module")
def undisturbed(ray_session, corpus):
    return textnets.train("char-lstm", corpus, "undisturbed", settings=SMALL_LM, workers=2)


def saved_step(name):
    files = (home() / "storage" / "runs" / name).glob("*/checkpoints/step-*.json")
    return max((int(file.stem[5:]) for file in files), default=0)


def losses(run_id):
    return sorted((m.step, m.value) for m in Store.open().client.get_metric_history(run_id, "loss"))


def statuses(name):
    store = Store.open()
    return [found.info.status for found in store.client.search_runs([store.experiment(name)])]


@pytest.fixture(scope="module")
def end_with():
    """Every process that a command started must end too. Ray's agents take a minute to, so that
    is checked after the last test."""
    family = []

    def is_alive(process, *ignored):
        with suppress(psutil.NoSuchProcess):
            is_ignored = " ".join(process.cmdline()).startswith(ignored)
            return (
                process.is_running() and process.status() != psutil.STATUS_ZOMBIE and not is_ignored
            )

    def end(process, signal_number):
        family.extend(psutil.Process(process.pid).children(recursive=True))
        process.send_signal(signal_number)
        process.wait(120)
        wait_for(lambda: not any(is_alive(own, *AGENTS) for own in family), 90)

    yield end
    wait_for(lambda: not any(map(is_alive, family)), 90)


# The two that kill a driver come first, so that its agents end while the others run.
@pytest.mark.slow
def test_a_killed_sweep_keeps_its_finished_trials(ray_session, corpus, end_with):
    settings = SMALL_LM | {"train.max_steps": 400, "num_samples": 5}
    command = ["tune", "char_lstm", "--data", corpus, "--name", "swept", *as_options(settings)]

    def ended():
        files = (home() / "storage/runs/swept").glob("*/trial-*/run.json")
        return {
            f: f.stat().st_mtime_ns
            for f in files
            if json.loads(f.read_text())["status"] != "running"
        }

    process = start(*command)
    wait_for(ended)
    end_with(process, signal.SIGKILL)
    before = ended()
    assert len(before) < 5
    trials = result_of(*command, "--resume")["trials"]
    assert len({trial["settings"]["train.lr"] for trial in trials}) == 5
    assert before.items() <= ended().items()
    assert len(statuses("swept")) == 6 and "RUNNING" not in statuses("swept")


@pytest.mark.slow
def test_a_killed_or_interrupted_driver_resumes_exactly(corpus, undisturbed, end_with):
    command = [
        "train",
        "char-lstm",
        "--data",
        corpus,
        "--name",
        "cut",
        "--workers=2",
        *as_options(SMALL_LM),
    ]
    first = start(*command)
    wait_for(lambda: saved_step("cut"))
    end_with(first, signal.SIGKILL)

    reached, second = saved_step("cut"), start(*command, "--resume")
    wait_for(lambda: saved_step("cut") > reached)
    end_with(second, signal.SIGINT)
    assert "Traceback" not in second.stderr.read()
    assert (second.returncode, statuses("cut")) == (130, ["KILLED"])

    refused = run(*command, "--resume", "--set=train.lr=0.5")
    assert refused.status == 2 and "train.lr was None, and is now 0.5" in refused.err

    newest = max((home() / "storage/runs/cut").glob("*/checkpoints/*.safetensors"))
    newest.write_bytes(newest.read_bytes()[:-1])
    result = result_of(*command, "--resume")
    assert result["resumed_from_step"] == int(newest.stem[5:]) - 100
    assert same_weights(textnets.load("cut"), textnets.load(undisturbed["model"]))
    assert losses(result["run_id"]) == losses(undisturbed["run_id"])
    assert statuses("cut") == ["FINISHED"]
    assert result_of(*command, "--resume")["model"] == result["model"]

    longer = result_of(*command, "--resume", "--workers=1", "--set=train.max_steps=700")
    assert (longer["resumed_from_step"], longer["run_id"]) == (600, result["run_id"])
    assert losses(longer["run_id"])[-1][0] == 700


def test_two_workers_share_muons_work_and_learn_what_one_does(undisturbed, language_model):
    two, one = (losses(result["run_id"])[:5] for result in (undisturbed, language_model))
    assert [loss for _, loss in two] == pytest.approx([loss for _, loss in one], rel=1e-4)


def test_a_killed_worker_is_replaced(corpus, undisturbed):
    with ThreadPoolExecutor() as pool:
        training = pool.submit(
            textnets.train, "char-lstm", corpus, "hurt", settings=SMALL_LM, workers=2
        )
        wait_for(lambda: saved_step("hurt"))
        descendants("ray::RayTrainW")[-1].kill()
        assert saved_step("hurt") < 600
        result = training.result()
    assert same_weights(textnets.load("hurt"), textnets.load(undisturbed["model"]))
    assert losses(result["run_id"]) == losses(undisturbed["run_id"])


def test_only_a_passing_error_of_storage_restarts_the_workers(monkeypatch):
    from textnets.cluster.train import _may_pass

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    with pytest.raises(textnets.UserError) as outage:
        Location.of(s3_uri(free_port(), "x"))
    assert _may_pass(outage.value) and not _may_pass(OSError("AWS Error ACCESS_DENIED during Put"))


def test_a_killed_trial_goes_on_from_its_checkpoint(ray_session, corpus):
    settings = SMALL_LM | {"num_samples": 1, "train.max_steps": 1200, "train.lr": 0.01}
    folder = home() / "storage/runs/revived"
    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(textnets.tune, "char_lstm", corpus, "revived", settings=settings)
        wait_for(lambda: any(folder.rglob("step-*.json")) or sweep.done())
        wait_for(lambda: descendants(TRIAL_PROCESS))[0].kill()
        assert not any(folder.rglob("step-*1200.json"))
        (trial,) = sweep.result()["trials"]
    assert trial["status"] == "finished"
    steps = [step for step, _ in losses(trial["run_id"])]
    assert steps[-1] == 1200 and len(steps) == len(set(steps))


@pytest.mark.parametrize(
    "workers", [1, pytest.param(2, marks=pytest.mark.slow)], ids=["in process", "on Ray"]
)
def test_sigterm_ends_a_run_as_ctrl_c_does(corpus, workers, end_with):
    endless, name = as_options(SMALL_LM | {"train.max_steps": 10**6}), f"ended-{workers}"
    process = start(
        "train", "char-lstm", "--data", corpus, f"--name={name}", f"--workers={workers}", *endless
    )
    wait_for(lambda: saved_step(name))
    end_with(process, signal.SIGTERM)
    assert "Traceback" not in process.stderr.read()
    assert (process.returncode, statuses(name)) == (130, ["KILLED"])


@pytest.mark.slow
def test_training_outlasts_the_tracking_server(corpus, undisturbed, tmp_path, monkeypatch):
    expected, port = losses(undisturbed["run_id"]), free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{port}")
    with ThreadPoolExecutor() as pool:
        with mlflow_server(tmp_path, port):
            training = pool.submit(
                textnets.train, "char-lstm", corpus, "alone", settings=SMALL_LM, workers=2
            )
            wait_for(lambda: saved_step("alone"))
        message = str(training.exception())
    assert saved_step("alone") == 600 and "hunter2" not in message
    with mlflow_server(tmp_path, port):
        result = result_of(*shlex.split(re.search("textnets (models register .*)", message)[1]))
        assert result["champion"] and statuses("alone") == ["FINISHED"]
        assert losses(result["run_id"]) == expected
        assert textnets.load("alone").kind == "char-lstm"
    assert not any(
        b"hunter2" in f.read_bytes() for f in (home() / "storage/runs/alone").rglob("*.json")
    )


def test_a_diverged_run_fails_and_says_why(ray_session, corpus):
    outcome = run(
        "train",
        "char-mlstm",
        "--data",
        corpus,
        "--name",
        "wild",
        *as_options(SMALL_LM),
        "--set=train.lr=1e37",
    )
    assert outcome.status == 1 and "Lower train.lr" in outcome.err
    assert statuses("wild") == ["FAILED"]
