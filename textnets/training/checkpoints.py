"""Checkpoints: a file of tensors, then a JSON file with their checksum and the run's history."""

import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import safetensors.torch
from torch import Tensor

from textnets.errors import RunError
from textnets.formats import CHECKPOINT_FORMAT, upgrade_checkpoint
from textnets.io.storage import Location
from textnets.models.tasks import Metric
from textnets.training.loop import Report, best_report

logger = logging.getLogger(__name__)

KEPT = 2  # the latest ones, each with the best one up to it


@dataclass(frozen=True)
class Checkpoint:
    tensors_file: Location
    sha256: str
    history: list[Report]

    @property
    def step(self) -> int:
        return self.history[-1].step

    def tensors(self) -> dict[str, Tensor] | None:
        """None if they are damaged."""
        content = self.tensors_file.read_bytes() if self.tensors_file.is_file() else b""
        if hashlib.sha256(content).hexdigest() != self.sha256:
            logger.warning("Passing over the damaged checkpoint %s.", self.tensors_file)
            return None
        return safetensors.torch.load(content)


@dataclass(frozen=True)
class Checkpoints:
    folder: Location

    def _file(self, step: int, suffix: str) -> Location:
        return self.folder / f"step-{step:09}.{suffix}"

    def save(
        self, tensors: Mapping[str, Tensor], history: Sequence[Report], metric: Metric
    ) -> None:
        content, step = safetensors.torch.save(dict(tensors)), history[-1].step
        self._file(step, "safetensors").write_bytes(content)
        self._file(step, "json").write_json(
            {
                "format_version": CHECKPOINT_FORMAT,
                "sha256": hashlib.sha256(content).hexdigest(),
                "history": [
                    {"step": r.step, "metrics": r.metrics, "validated": r.validated}
                    for r in history
                ],
            }
        )
        saved = [report for report in history if report.validated]
        kept = {report.step for report in saved[-KEPT:]}
        kept |= {best_report(saved[: len(saved) - back], metric).step for back in range(len(kept))}
        names = {
            self._file(step, suffix).name for step in kept for suffix in ("json", "safetensors")
        }
        for file in self.folder.files():
            if file.name not in names and file.name.lstrip(".").startswith("step-"):
                file.delete()

    @contextmanager
    def in_background(self) -> Iterator["BackgroundWriter"]:
        """The block ends only when the last checkpoint is whole."""
        with ThreadPoolExecutor(1) as thread:
            yield (writer := BackgroundWriter(self, thread))
            writer.wait()

    def newest_first(self) -> Iterator[Checkpoint]:
        for file in reversed(self.folder.files()):
            if file.name.startswith("step-") and file.name.endswith(".json"):
                try:
                    stored = upgrade_checkpoint(file.read_json(), str(file))
                    history = [Report(**report) for report in stored["history"]]
                    yield Checkpoint(
                        self._file(history[-1].step, "safetensors"), stored["sha256"], history
                    )
                except (ValueError, KeyError, TypeError, AttributeError, FileNotFoundError):
                    logger.warning("Passing over the damaged checkpoint %s.", file)

    def history(self) -> list[Report]:
        return next((checkpoint.history for checkpoint in self.newest_first()), [])

    def latest(self) -> tuple[list[Report], dict[str, Tensor] | None]:
        for checkpoint in self.newest_first():
            if tensors := checkpoint.tensors():
                return checkpoint.history, tensors
        return [], None

    def best(self, metric: Metric) -> tuple[Report, dict[str, Tensor]]:
        left = {checkpoint.step: checkpoint for checkpoint in reversed(list(self.newest_first()))}
        while left:
            report = best_report(left[max(left)].history, metric)
            if report.step not in left:
                report = best_report([own.history[-1] for own in left.values()], metric)
            if tensors := left.pop(report.step).tensors():
                return report, tensors
        raise RunError(
            f"There is no whole checkpoint in {self.folder}. Train with --resume to make one."
        )


@dataclass
class BackgroundWriter:
    """Serialises, hashes and uploads one checkpoint at a time, while the workers go on."""

    checkpoints: Checkpoints
    thread: ThreadPoolExecutor
    pending: Future[None] | None = None

    def wait(self) -> None:
        """Also raises what went wrong in writing."""
        if self.pending:
            self.pending.result()

    def save(
        self, tensors: Mapping[str, Tensor], history: Sequence[Report], metric: Metric
    ) -> None:
        self.wait()
        copies = {name: x.clone() for name, x in tensors.items()}  # A CPU's are the live weights.
        self.pending = self.thread.submit(self.checkpoints.save, copies, list(history), metric)
