"""What `train` and `tune` share: a model to start from, and concepts to watch."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from textnets.cluster.workspace import open_source
from textnets.corpus.inputs import Paths
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.io.storage import PathLike
from textnets.models.settings import Settings
from textnets.training.parent import inherited
from textnets.training.source import Source

if TYPE_CHECKING:
    from textnets.probing.watching import Watch


def parent_of(
    settings: Settings, from_model: PathLike | None, given: Mapping[str, Any]
) -> tuple[Source | None, dict[str, Any]]:
    """And the settings that follow from it."""
    if not (name := from_model or settings.train.parent):
        return None, {}
    parent = open_source(name)
    return parent, inherited(parent, settings, given)


def watch_of(
    settings: Settings, concepts: str | Iterable[str], corpus: Corpus, data: Paths | None
) -> "Watch | None":
    """A metric that is about a concept has it watched."""
    wanted = [concepts] if isinstance(concepts, str) else list(concepts)
    if not wanted and settings.watched_concept:
        wanted = [settings.watched_concept]
    if not wanted:
        if data:
            raise UserError("--watch-data needs a concept. Add one, such as --watch sentiment.")
        return None
    if not settings.kind.probeable:
        raise UserError(f"A {settings.kind.name} has no units to watch. Drop --watch.")

    from textnets.probing.watching import Watch

    watch = Watch.of(wanted, corpus, data)
    if (needed := settings.watched_concept) and needed not in watch.concepts:
        raise UserError(f"train.metric is about {needed}. Add --watch {needed}.")
    return watch
