"""The pipeline's stages. A new one is a `Stage` in a file of this folder, and an entry below."""

from textnets.pipeline.planner import Stage
from textnets.pipeline.stages import champion, classifier, language_model, supervised, themes

STAGES = [
    language_model.SWEEP,
    *classifier.STAGES,
    *champion.STAGES,
    language_model.FINAL,
    *supervised.STAGES,
    *language_model.READERS,
    themes.THEMES,
]


def all_stages() -> list[Stage]:
    """Returns the stages in the order above, except that each comes after the one it needs."""
    by_name, ordered = {stage.name: stage for stage in STAGES}, dict[str, Stage]()

    def place(stage: Stage) -> None:
        if stage.needs:
            place(by_name[stage.needs])
        ordered.setdefault(stage.name, stage)

    for stage in STAGES:
        place(stage)
    return list(ordered.values())
