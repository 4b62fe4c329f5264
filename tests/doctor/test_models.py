import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.gpu_faults import emulate_cuda_graph, emulate_cudnn_under_autocast, plant_implementations
from tests.pretend_cuda import as_on_a_gpu
from tests.support import result_of, run
from textnets.doctor.checklist import Checklist
from textnets.doctor.models import (
    check_implementations,
    check_training,
    comparison_job,
    made_up_corpus,
    users_job,
)
from textnets.io.storage import Location
from textnets.kernels.vendor_lstm import vendor_lstm
from textnets.kernels.window import portable_window, vendor_window
from textnets.models.kinds import recipes
from textnets.training.learner import GradientLearner
from textnets.training.worker_group import WorkerGroup

CPU = torch.device("cpu")
NETWORKS = [name for name, kind in recipes().items() if not kind.estimator]


@pytest.fixture(scope="module")
def job_of(tmp_path_factory):
    scratch = Location.of(tmp_path_factory.mktemp("doctor"))
    corpus = made_up_corpus(scratch)
    return lambda name: comparison_job(recipes()[name], corpus, scratch)


class GpuProducts(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return as_on_a_gpu(func, args, kwargs or {})


def failures(job, dtype=None):
    with GpuProducts():
        check_implementations(job, WorkerGroup(CPU, dtype), found := Checklist())
    print(*found.checks, sep="\n")
    return [check.check for check in found.checks if not check.ok]


@pytest.mark.parametrize(
    "flag",
    [
        pytest.param("--cpu", marks=pytest.mark.integration),
        pytest.param("--gpu", marks=pytest.mark.gpu),
    ],
)
def test_every_network_passes(flag):
    checks = [check["check"] for check in result_of("doctor", flag)["checks"]]
    for name in NETWORKS:
        assert {f"{name}: training", f"{name}: resuming"} < set(checks)
        assert any(check.startswith(name) and check.endswith("float32") for check in checks)


@pytest.mark.integration
@pytest.mark.parametrize("name", NETWORKS)
def test_bf16s_rounding_is_no_failure(name, job_of):
    assert failures(job_of(name), torch.bfloat16) == []


def test_a_graph_that_shares_its_gradients_is_caught(job_of, monkeypatch):
    plant_implementations(
        monkeypatch, graph=lambda inputs: emulate_cuda_graph(portable_window, inputs)
    )
    assert failures(job_of("char-lstm")) == ["char-lstm: graph, float32"]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("name", "module"), [("char-lstm", "kernels.window"), ("clstm", "models.classifiers.clstm")]
)
def test_an_lstm_in_fp16_is_caught(name, module, job_of, monkeypatch):
    def faulty(*inputs):
        under_autocast = torch.is_autocast_enabled("cpu")
        return (emulate_cudnn_under_autocast if under_autocast else vendor_lstm)(*inputs)

    monkeypatch.setattr(f"textnets.{module}.vendor_lstm", faulty)
    # A GPU offers this implementation in bf16 too, and a CPU does not.
    plant_implementations(monkeypatch, **{"oneDNN LSTM": lambda _: vendor_window})
    assert failures(job_of(name), torch.bfloat16) == [f"{name}: oneDNN LSTM, bfloat16"]


def test_a_checkpoint_that_restores_wrongly_is_caught(monkeypatch, tmp_path):
    monkeypatch.setattr(GradientLearner, "restore", lambda *_: None)
    scratch, found = Location.of(tmp_path), Checklist()
    job = users_job("char-lstm", made_up_corpus(scratch), scratch, "cpu")
    check_training("char-lstm", job, WorkerGroup(CPU), scratch, found)
    assert [check.ok for check in found.checks] == [True, False]


def test_an_old_driver_and_a_missing_compiler_are_named(monkeypatch, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 535.183.01\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    outcome = run("doctor", "--gpu")
    assert outcome.status == 1
    assert "driver 535.183.01 is too old for torch's CUDA 13.0, which needs 580" in outcome.out
    assert "Triton needs one. Install gcc" in outcome.out
