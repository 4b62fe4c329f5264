"""Checking an installation, a cluster or a GPU."""

from functools import partial

from textnets.cluster.routing import CHECKING, runs_here
from textnets.doctor.checklist import Checklist
from textnets.errors import UserError
from textnets.io.storage import PathLike
from textnets.records import Json, to_json
from textnets.runs.workers import WorkerSpec


def _check_models(gpu: bool) -> Checklist:
    from textnets.doctor.models import check_models

    spec = WorkerSpec(1, 1, cpus=1, gpus=int(gpu))
    if runs_here(CHECKING):
        return check_models(spec.device)

    from textnets.cluster.connection import connect
    from textnets.cluster.remote_calls import on_a_worker

    with connect():
        return on_a_worker(partial(check_models, spec.device), spec)


def doctor(storage: PathLike | None, gpu: bool = False, cpu: bool = False) -> Json:
    if gpu and cpu:
        raise UserError("The models are checked on one device at a time. Drop --gpu or --cpu.")
    if gpu or cpu:
        checks = _check_models(gpu).checks
    else:
        from textnets.doctor.setup import check_setup

        checks = check_setup(storage).checks
    return {"ok": all(check.ok for check in checks), "checks": to_json(checks)}
