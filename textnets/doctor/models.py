"""Checks that every kind of model trains correctly on one device. They need no Ray or MLflow."""

import itertools
import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import torch

from textnets.bundle import Model
from textnets.config.recipes import load_settings
from textnets.corpus.inputs import plan_reading
from textnets.corpus.manifest import Corpus
from textnets.corpus.preparing import Preparation, corpus_here
from textnets.corpus.splitting import BY_HASH
from textnets.corpus.synthetic import synthetic_reviews
from textnets.doctor.checklist import Checklist
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location
from textnets.kernels import reference
from textnets.kernels.devices import c_compiler, device_name, driver_version, why_no_cuda
from textnets.models.kinds import Kind, build_model, recipes
from textnets.training.gradients import Gradients
from textnets.training.job import Job
from textnets.training.loop import Report
from textnets.training.path_choice import TOLERANCE, Trace, trace_two_steps, worst_difference
from textnets.training.run_folder import RunFolder
from textnets.training.source import Source
from textnets.training.worker_group import WorkerGroup

REVIEWS, STEPS = 600, 4
# In bf16, rounding flips ReLUs and the reference itself is off by more than the tolerance.
TIMES_THE_REFERENCE_ERROR = 3


def made_up_corpus(scratch: Location) -> Corpus:
    file, job = scratch / "reviews.jsonl", Preparation(scratch / "corpus", 0, 0, False, 0)
    file.write_bytes("".join(json.dumps(r) + "\n" for r in synthetic_reviews(REVIEWS)).encode())
    (reading,) = plan_reading([file], ReadOptions())
    return corpus_here([(BY_HASH, reading)], job)


def small_job(kind: Kind, corpus: Corpus, scratch: Location) -> Job:
    """Two micro-batches a step, of one shape so that they share a CUDA graph."""
    values = {
        "train.batch_size": 512,
        "train.max_steps": STEPS,
        "train.checkpoint_every": STEPS // 2,
    }
    values |= kind.doctor_settings
    values["train.micro_batch_size"] = values["train.batch_size"] // 2
    reader = load_settings("char-lstm", {"model.num_units": 32})
    source = Source("untrained", Model(reader, build_model(reader.model, None, 0, seed=1)))
    settings = load_settings(kind.name, values)
    return Job.of(settings, corpus, scratch, source=source if kind.has_source else None)


def _trace(job: Job, group: WorkerGroup, path: str) -> Trace:
    return trace_two_steps(Gradients(job.objective(group), job.plan, group), path)


@contextmanager
def _without_tf32() -> Iterator[None]:
    """cuDNN otherwise rounds float32 to ten bits."""
    allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = allowed


def check_paths(job: Job, group: WorkerGroup, found: Checklist) -> None:
    """Each path's losses and gradients, against those of plain PyTorch in float32 on the CPU."""
    expected = _trace(job, WorkerGroup(torch.device("cpu"), torch.float32), reference.PATH)
    limits = {torch.float32: TOLERANCE}
    if group.dtype not in limits:
        rounding, _ = worst_difference(_trace(job, group, reference.PATH), expected)
        limits[group.dtype] = max(TOLERANCE, TIMES_THE_REFERENCE_ERROR * rounding)
    paths = job.objective(group).model.paths(group.device)
    for path, (dtype, limit) in itertools.product(paths, limits.items()):
        name = f"{job.settings.kind.name}: {path}, {str(dtype).removeprefix('torch.')}"
        with found.noting_failure(name, Exception), _without_tf32():
            trace = _trace(job, WorkerGroup(group.device, dtype), path)
            error, where = worst_difference(trace, expected)
            found.note(
                name, f"off by {error:.1e} at most (limit {limit:.1e}): {where}", error < limit
            )


def check_training(job: Job, group: WorkerGroup, scratch: Location, found: Checklist) -> None:
    """Real steps, then the same again from a checkpoint half-way."""
    name = job.settings.kind.name
    whole, paused = (RunFolder(scratch / name / run) for run in ("whole", "paused"))
    first, *reports = job.run(whole, group)
    assert first.hardware
    rate = max(report.metrics["steps_per_second"] for report in reports) * job.plan.units_per_step
    found.note(
        f"{name}: training",
        f"{first.hardware['kernel_path']} in {first.hardware['precision']}, "
        f"{rate:,.0f} {job.plan.task.unit}/s at this small size",
    )
    for path, reason in first.hardware["rejected_paths"].items():
        found.note(f"{name}: training", f"rejected {path}: {reason}", ok=False)

    with closing(job.run(paused, group)) as run:
        saved: Report = next(report for report in run if report.validated)
    *_, last = job.run(paused, group)
    error = abs(last.metrics["loss"] / reports[-1].metrics["loss"] - 1)
    # A GPU adds in no fixed order, and may choose another path the second time.
    ok = error == 0 or (group.device.type != "cpu" and error < TOLERANCE)
    found.note(f"{name}: resuming", f"from step {saved.step}, the loss is off by {error:.1e}", ok)


def check_gpu_software(found: Checklist) -> bool:
    """Returns whether there is a GPU to go on with."""
    if reason := why_no_cuda():
        found.note("GPU", reason, ok=False)
    else:
        card = device_name(torch.device("cuda"))
        found.note("GPU", f"{card}, driver {driver_version()}, CUDA {torch.version.cuda}")
    missing = "none, and Triton needs one. Install gcc (apt install build-essential), or set CC."
    found.note("C compiler", c_compiler() or missing, ok=bool(c_compiler()))
    return reason is None


def check_models(device: str) -> Checklist:
    found, start = Checklist(), time.monotonic()
    if device == "cuda" and not check_gpu_software(found):
        return found
    group = WorkerGroup(torch.device(device))
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Location.of(Path(temporary))
        corpus = made_up_corpus(scratch)
        for kind in (kind for kind in recipes().values() if not kind.estimator):
            with found.noting_failure(kind.name, Exception):  # a driver can fail in any way
                job = small_job(kind, corpus, scratch)
                check_paths(job, group, found)
                check_training(job, group, scratch, found)
    found.note("time", f"{time.monotonic() - start:.0f} s")
    return found
