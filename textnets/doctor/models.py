"""Checks that every kind of model trains correctly on one device. They need no Ray or MLflow."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from textnets.bundle import (
    Model,
    probeable_of,
    remember_texts,
)
from textnets.config.recipes import load_settings, recipe_names
from textnets.corpus.inputs import plan_reading
from textnets.corpus.learned import LearnedTexts
from textnets.corpus.manifest import Corpus
from textnets.corpus.preparing import Preparation, corpus_here
from textnets.corpus.splitting import BY_HASH
from textnets.corpus.synthetic import synthetic_reviews
from textnets.doctor.checklist import Checklist
from textnets.features.fitting.shards import map_here
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location
from textnets.io.temporary import temporary_folder
from textnets.kernels import reference
from textnets.kernels.devices import c_compiler, device_name, driver_version, why_no_cuda
from textnets.kernels.precision import cpu_has_bf16, mixed_precision, relative_error
from textnets.models.kinds import Kind, build_model
from textnets.models.settings import Values
from textnets.training.checkpoints import Checkpoints
from textnets.training.implementation_choice import (
    TOLERANCE,
    Trace,
    trace_two_steps,
    worst_difference,
)
from textnets.training.job import Job
from textnets.training.learner import section
from textnets.training.loop import Report
from textnets.training.objectives import Gradients
from textnets.training.worker_group import WorkerGroup

REVIEWS, STEPS = 600, 4
# In bf16, rounding flips ReLUs and the reference itself is off by more than the tolerance.
TIMES_THE_REFERENCE_ERROR = 3


def made_up_corpus(scratch: Location) -> Corpus:
    file, job = scratch / "reviews.jsonl", Preparation(scratch / "corpus", 0, 0, False, 0)
    file.write_bytes("".join(json.dumps(r) + "\n" for r in synthetic_reviews(REVIEWS)).encode())
    (reading,) = plan_reading([file], ReadOptions())
    return corpus_here([(BY_HASH, reading)], job)


def _job(recipe: str, values: Values, corpus: Corpus, scratch: Location, device: str) -> Job:
    settings, source = load_settings(recipe, values), None
    if settings.source_key:
        reader = load_settings("char-lstm", {"model.num_units": 32})
        model = Model(reader, build_model(reader.model, None, 0, seed=1))
        remember_texts(model, LearnedTexts())
        source = replace(model, name="untrained")
    return Job.of(settings, corpus, scratch, partial(map_here, device=device), source)


def comparison_job(kind: Kind, corpus: Corpus, scratch: Location) -> Job:
    """Without chance, and with two micro-batches of one shape, so that they share a CUDA graph."""
    values = {"train.batch_size": 512, "train.max_steps": STEPS} | dict(kind.doctor_settings)
    values["train.micro_batch_size"] = values["train.batch_size"] // 2
    return _job(kind.name, values, corpus, scratch, "cpu")


def users_job(recipe: str, corpus: Corpus, scratch: Location, device: str) -> Job:
    """The recipe as users get it, only smaller."""
    values = {"train.max_steps": STEPS, "train.checkpoint_every": STEPS // 2}
    return _job(
        recipe, values | dict(recipe_names()[recipe].small_settings), corpus, scratch, device
    )


def _trace(job: Job, group: WorkerGroup, implementation: str) -> Trace:
    return trace_two_steps(Gradients(job.objective(group), job.plan, group), implementation)


@contextmanager
def _without_tf32() -> Iterator[None]:
    """cuDNN otherwise rounds float32 to ten bits."""
    allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = allowed


def check_implementations(job: Job, group: WorkerGroup, found: Checklist) -> None:
    """Compares each one's losses and gradients with plain PyTorch's, in float32 on the CPU."""
    expected = _trace(job, WorkerGroup(torch.device("cpu"), torch.float32), reference.NAME)
    limits = {torch.float32: TOLERANCE}
    if group.dtype not in limits:
        rounding, _ = worst_difference(_trace(job, group, reference.NAME), expected)
        limits[group.dtype] = max(TOLERANCE, TIMES_THE_REFERENCE_ERROR * rounding)
    model, checks = job.objective(group).model, []
    for dtype, limit in limits.items():
        with mixed_precision(group.device, dtype):  # Not every one has every precision.
            checks += [(own, dtype, limit) for own in model.implementations(group.device)]
    for implementation, dtype, limit in checks:
        name = f"{job.settings.kind.name}: {implementation}, {str(dtype).removeprefix('torch.')}"
        with found.noting_failure(name, Exception), _without_tf32():
            trace = _trace(job, WorkerGroup(group.device, dtype), implementation)
            error, where = worst_difference(trace, expected)
            found.note(
                name, f"off by {error:.1e} at most (limit {limit:.1e}): {where}", error < limit
            )


def check_training(
    name: str, job: Job, group: WorkerGroup, scratch: Location, found: Checklist
) -> Model:
    """Real steps, then the same again from a checkpoint half-way. Returns the trained model."""
    whole, paused = (Checkpoints(scratch / name / run) for run in ("whole", "paused"))
    first, *reports = job.run(whole, group)
    assert first.hardware
    rate = max(report.metrics["steps_per_second"] for report in reports) * job.plan.units_per_step
    found.note(
        f"{name}: training",
        f"{first.hardware.kernel_path} in {first.hardware.precision}, "
        f"{rate:,.0f} {job.plan.task.unit}/s at this small size",
    )
    for implementation, reason in first.hardware.rejected_implementations.items():
        found.note(f"{name}: training", f"rejected {implementation}: {reason}", ok=False)
    with closing(job.run(paused, group)) as run:
        saved: Report = next(report for report in run if report.validated)
    *_, last = job.run(paused, group)
    error = abs(last.metrics["loss"] / reports[-1].metrics["loss"] - 1)
    # A GPU adds in no fixed order, and may choose another implementation the second time.
    ok = error == 0 or (group.device.type != "cpu" and error < TOLERANCE)
    found.note(f"{name}: resuming", f"from step {saved.step}, the loss is off by {error:.1e}", ok)
    model = job.task.reopen(job.settings, job.inputs.cache)
    model.network.load_state_dict(section("model", whole.best(job.plan.metric)[1]))
    return model


def _outputs(model: Model) -> dict[str, Tensor]:
    """By the command that gives each."""
    texts, outputs = [review["text"] for review in synthetic_reviews(8, seed=1)], {}
    if model.labels:
        outputs["predict"] = model.probabilities(texts)
    if model.settings.kind.probeable:
        outputs["embed"] = model.embed(texts)
        if probeable_of(model).generator:
            outputs["evaluate"] = model.bits_per_byte(texts)
            model.generate(length=8, clamp={0: 1.0})
    return {command: torch.from_numpy(x) for command, x in outputs.items()}


def check_inference(name: str, model: Model, device: str, found: Checklist) -> None:
    expected = _outputs(model)
    with _without_tf32():
        for command, output in _outputs(model.to(device)).items():
            error = relative_error(output, expected[command])
            found.note(f"{name}: {command}", f"off by {error:.1e} from a CPU's", error < TOLERANCE)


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


def _in_lowest_precision(group: WorkerGroup, kind: Kind) -> WorkerGroup:
    """Returns the worker with the lowest precision that `auto` may choose for it."""
    may_choose_bf16 = group.device.type == "cpu" and kind.is_timed_on_cpu and cpu_has_bf16()
    return group.computing(torch.bfloat16) if may_choose_bf16 else group


def check_models(device: str) -> Checklist:
    found, start = Checklist(), time.monotonic()
    if device == "cuda" and not check_gpu_software(found):
        return found
    group = WorkerGroup(torch.device(device))
    with temporary_folder() as temporary:
        scratch = Location.of(temporary)
        corpus = made_up_corpus(scratch)
        for name, kind in recipe_names().items():
            with found.noting_failure(name, Exception):  # A driver can fail in any way.
                if name == kind.name and not kind.estimator:
                    compared = comparison_job(kind, corpus, scratch)
                    check_implementations(compared, _in_lowest_precision(group, kind), found)
                trains_on = WorkerGroup(torch.device("cpu")) if kind.estimator else group
                job = users_job(name, corpus, scratch, device)
                model = check_training(name, job, trains_on, scratch, found)
                check_inference(name, model, device, found)
    found.note("time", f"{time.monotonic() - start:.0f} s")
    return found
