"""How each task is trained. `task.py` says what one must provide."""

from textnets.models.dictionary.network import RECONSTRUCTION
from textnets.models.settings import Settings
from textnets.models.tasks import LABEL, NEXT_BYTE
from textnets.training.tasks.labels import Labels
from textnets.training.tasks.next_byte import NextByte
from textnets.training.tasks.reconstruction import Reconstruction
from textnets.training.tasks.supervised_unit import SupervisedUnit
from textnets.training.tasks.task import TrainingTask

_TASKS = {NEXT_BYTE: NextByte(), LABEL: Labels(), RECONSTRUCTION: Reconstruction()}


def training_task(settings: Settings) -> TrainingTask:
    if getattr(settings.model, "supervise", None):
        return SupervisedUnit()
    return _TASKS[settings.kind.task]
