"""Everything that reaches past Ray's public interface. Other versions of Ray do without it."""

from contextlib import ExitStack
from typing import Any

import ray

IS_KNOWN_VERSION = ray.__version__.startswith("2.61.")


def reread_environment(undo: ExitStack) -> None:
    """Ray reads its token, and whether to listen beyond 127.0.0.1, only once in a process."""
    try:
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
    except ImportError:  # the variables then reach only the processes that Ray starts
        return
    AuthenticationTokenLoader.instance().reset_cache()
    undo.callback(AuthenticationTokenLoader.instance().reset_cache)
    for name in {"ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"} & vars(
        ray_constants
    ).keys():
        undo.callback(setattr, ray_constants, name, getattr(ray_constants, name))
        setattr(ray_constants, name, False)


def trainer_class() -> Any:
    """A TorchTrainer without two helper processes: an empty run took 18 s, not 19, on busy cores.

    Workers read their shards themselves, and the cleaner of placement groups needs a dashboard.
    """
    from ray.train.torch import TorchTrainer

    if not IS_KNOWN_VERSION:
        return TorchTrainer

    from ray._private.worker import get_dashboard_url
    from ray.train.v2._internal.callbacks import datasets, placement_group_callback
    from ray.train.v2._internal.execution.callback import WorkerGroupCallback

    unused: tuple[type, ...] = (datasets.DatasetsCallback,)
    if not get_dashboard_url():
        unused += (placement_group_callback.PlacementGroupCleanerCallback,)

    class NoDatasets(WorkerGroupCallback):
        def before_init_train_context(self, workers: list[Any]) -> dict[str, list[Any]]:
            return {"dataset_shard_provider": [None] * len(workers)}

    class TrainerWithoutHelpers(TorchTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            callbacks = super()._create_default_callbacks()  # type: ignore[misc]
            return [NoDatasets(), *(c for c in callbacks if not isinstance(c, unused))]

    return TrainerWithoutHelpers
