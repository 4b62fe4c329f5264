"""Starting from another model's weights."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from textnets import bundle
from textnets.bundle import Model, reopen_source, save_source
from textnets.errors import UserError, listing
from textnets.features.fitting.featurizers import Inherited
from textnets.io.labels import known_spellings
from textnets.io.storage import Location, marked
from textnets.models.network import Network
from textnets.models.provenance import SUPERVISE
from textnets.models.settings import Settings, Values

logger = logging.getLogger(__name__)

PARENTS = "parents"


def inherited_settings(parent: Model, wanted: Settings, given: Collection[str]) -> Values:
    """The settings that the parent's weights fix. `given` are those that the user set."""
    own = parent.settings
    if own.kind.estimator or not own.kind.trainable:
        raise UserError(
            f"{parent.name} is no network of ours, so training cannot go on from it. Drop --from; "
            "to build on a Hugging Face model, name it in features.encoder or model.source."
        )
    if own.kind is not wanted.kind:
        raise UserError(
            f"{parent.name} is a {own.kind.name}, and cannot go on as a {wanted.kind.name}. "
            f"Train the recipe {own.kind.name}, or drop --from."
        )
    fixed = {
        key: value
        for key, value in own.flat().items()
        if not key.startswith(("train.", "loss.", "features.teacher"))
        and key not in own.kind.keys_beside_weights
    }
    if not fixed.get(SUPERVISE):  # An untaught model can be taught, but nothing can be untaught.
        fixed.pop(SUPERVISE, None)
    for key in fixed.keys() & set(given):
        if wanted.flat()[key] != fixed[key]:
            raise UserError(
                f"{key} is {fixed[key]} in {parent.name}, whose weights depend on it. "
                f"Leave out {key}, or drop --from."
            )
    return fixed | {"train.parent": parent.name}


def warn_of_dropped_classes(parent: Model, labels: Collection[str]) -> None:
    kept = known_spellings(parent.labels, labels)
    if dropped := [label for label in parent.labels if label not in kept]:
        logger.warning(
            "The corpus has no text of %s, so the new model will not predict what %s did. "
            "To keep a class, add texts of it.",
            *(listing(dropped, 20), parent.name),
        )


@dataclass(frozen=True)
class Parent:
    """A copy in the storage, so that workers need no registry."""

    folder: Location
    labels: list[str] | None  # None if its head is for another task

    @classmethod
    def saved(cls, parent: Model, settings: Settings, storage: Location) -> "Parent":
        folder = storage / PARENTS / parent.fingerprint
        if not (folder / "source" / bundle.DESCRIPTION).is_file():
            save_source(parent, marked(folder))
        return cls(
            folder, parent.labels if parent.multi_label == settings.train.multi_label else None
        )

    def has_head_for(self, labels: list[str]) -> bool:
        return labels == self.labels

    def features(self) -> Inherited:
        model = reopen_source(self.folder)
        assert model.featurizer and model.settings.features
        has_vectors = bool(model.settings.features.vectors)
        return Inherited(model.featurizer, model.labels, self.folder.name, has_vectors)

    def start(self, network: Network, labels: Sequence[str] = ()) -> None:
        """Gives `network` all the weights that still apply."""
        network.start_from(reopen_source(self.folder).network, self.has_head_for(list(labels)))
