"""A trained model as a folder of JSON and safetensors. Nothing in it is a pickle."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import safetensors
import torch

from textnets.corpus.framing import clean
from textnets.corpus.learned import LEARNED_FILE, LearnedTexts
from textnets.errors import UserError
from textnets.features.featurizer import Featurizer
from textnets.features.loading import load_featurizer
from textnets.formats import MODEL_FORMAT, upgrade_model
from textnets.io.labels import has_lookalikes
from textnets.io.numpy_values import with_plain_scalars
from textnets.io.readers.options import ColumnNames, ReadOptions
from textnets.io.tables import Texts, texts_of
from textnets.models.classifier import Classifier
from textnets.models.dictionary.network import RECONSTRUCTION, Dictionary
from textnets.models.huggingface.network import Pretrained
from textnets.models.huggingface.units import PretrainedSettings
from textnets.models.kinds import all_kinds, setting_names
from textnets.models.network import Network
from textnets.models.probeable import (
    Probeable,
    Steerable,
    TextGenerator,
    choose_site,
    has_positions,
    related_sites,
)
from textnets.models.provenance import Provenance
from textnets.models.settings import Settings
from textnets.models.tasks import Task
from textnets.models.tracing import traced_unit
from textnets.records import Json, from_json, to_json

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

    from textnets.io.storage import Location
    from textnets.registry.store import Store

logger = logging.getLogger(__name__)

SOURCE = "source."  # begins the names of the files of a dictionary's source, or of an encoder
DESCRIPTION = "model.json"
MOST_SAMPLED_BYTES = 10_000_000
ENCODER_CHARS = 2048  # of a text, which is about as much as most encoders were trained on


@dataclass(eq=False, repr=False)
class Model:
    """A language model, classifier or dictionary, with everything it needs to read raw text.

    Only a classifier has `labels`. `info` says how the model was made. The other fields are for
    textnets itself, and may change between releases.
    """

    settings: Settings
    network: Network
    featurizer: Featurizer | None = None
    labels: list[str] = field(default_factory=list)
    provenance: Provenance = field(default_factory=Provenance)
    source: "Model | None" = None  # a dictionary's source, or a classifier's encoder
    name: str = "the model"  # with its version, if it is registered
    registered: "tuple[Store, ModelVersion] | None" = None
    # The record of its training texts can be large, so it is fetched only for a score.
    read_learned: Callable[[], bytes] | None = None

    def __post_init__(self) -> None:
        self.network.eval()
        if self.featurizer and self.source:
            self.featurizer.embed = self.source.encode

    @property
    def kind(self) -> str:
        return self.settings.model.kind

    @property
    def info(self) -> Json:
        findings = tuple(finding.without_vector() for finding in self.provenance.findings)
        return to_json(replace(self.provenance, findings=findings, unit_names=None))

    @property
    def multi_label(self) -> bool:
        return self.settings.train.multi_label

    @property
    def _columns(self) -> tuple[ColumnNames, ...]:
        """Returns the columns that the model was trained on. Older registered versions call it."""
        return self.provenance.corpus.columns if self.provenance.corpus else ()

    @cached_property
    def checksums(self) -> dict[str, str]:
        """Returns one for each file except the descriptions, which a later probe adds to."""
        files = {name: x for name, x in to_files(self).items() if not name.endswith(DESCRIPTION)}
        return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}

    def has_weights_of(self, copy: "Model") -> bool:
        return copy.checksums.items() <= self.checksums.items()

    @property
    def fingerprint(self) -> str:
        return _checksum(json.dumps(self.checksums).encode())

    def texts(
        self, data: Texts, text_column: str | None = None, allow_missing: bool = False
    ) -> list[str]:
        """Returns the texts in a list or a table, looking first in the model's own columns."""
        return texts_of(data, text_column, self._columns, allow_missing)

    @with_plain_scalars
    def predict(
        self,
        texts: Texts,
        top_k: int = 1,
        *,
        min_score: float = 0,
        explain: bool = False,
        text_column: str | None = None,
    ) -> list[Json]:
        """`prediction` and its probability `score` for each text; lists, if it is multi-label.

        `texts` are a string, a list, an array, a series, or a pandas, Polars or Arrow table.
        With `top_k`, the runners-up follow as `prediction_2`, `score_2` and so on. Below
        `min_score`, `prediction` is None or leaves the label out. `explain` adds `explanation`:
        the words whose removal lowers the decision's log-odds most. For a DenseNet it also adds
        `units`: those that add most to them, each with its `phrase` and its `name`.
        """
        texts = self.texts(texts, text_column)
        return predictor_of(self)(self, texts, top_k=top_k, min_score=min_score, explain=explain)

    def probabilities(self, texts: Texts, *, text_column: str | None = None) -> np.ndarray:
        """(texts, labels), in the order of `labels`."""
        classifier_of(self)
        texts = self.texts(texts, text_column)
        whole, done = np.zeros((len(texts), len(self.labels))), 0
        for part in self.probability_batches(texts):
            whole[done : (done := done + len(part))] = part.numpy()
        return whole

    @torch.no_grad()
    def probability_batches(self, texts: list[str]) -> Iterator[torch.Tensor]:
        network = classifier_of(self)
        for scores in network.score_texts(self.featurizer, texts):
            yield network.probabilities(scores.cpu())

    def bits_per_byte(self, texts: Texts, *, text_column: str | None = None) -> np.ndarray:
        """How well a language model predicts each text, reading it from a fresh state."""
        bits, size = generator_of(self).bits(list(map(clean, self.texts(texts, text_column))))
        return bits / size

    @with_plain_scalars
    def generate(
        self,
        prompt: str = "",
        *,
        length: int = 400,
        temperature: float = 0.8,
        seed: int = 0,
        clamp: Mapping[int, float] | None = None,
        site: str | None = None,
    ) -> str:
        """`prompt` and up to `length` more bytes. `clamp` holds units of `site` at given values."""
        return self.sample(prompt, length, temperature, seed, clamp, site, count=1)[0]

    def sample(
        self,
        prompt: str,
        length: int,
        temperature: float,
        seed: int,
        clamp: Mapping[int, float] | None,
        site: str | None,
        count: int,
    ) -> list[str]:
        require_length(length)
        steering, width = steering_of(self, site)
        clamps = np.full((count, width), np.nan, np.float32)
        for unit, value in (clamp or {}).items():
            if not 0 <= unit < width:
                raise UserError(f"The model has no unit {unit}. Choose from 0 to {width - 1}.")
            clamps[:, unit] = value
        return [
            prompt + text for text in steering.sample(prompt, length, temperature, seed, clamps)
        ]

    def embed(
        self, texts: Texts, site: str | None = None, *, text_column: str | None = None
    ) -> np.ndarray:
        """(texts, units): an encoder's own vector, or a `site` that `textnets inspect` lists."""
        units, texts = probeable_of(self), self.texts(texts, text_column)
        if site is None and units.own_vectors:
            return units.own_vectors.embed(texts)
        site = embedded_site(units, site)
        cleaned = list(map(clean, texts)) if has_positions(units) else texts
        return units.read(cleaned, (), [site]).of_documents[site]

    @with_plain_scalars
    def trace(
        self,
        text: str,
        concept: str | None = None,
        unit: int | None = None,
        site: str | None = None,
    ) -> list[Json]:
        """Spans of `text`, each with the `value` of a `unit`, or of a probed or taught `concept`.

        A concept's value is above 0 for its second class, such as positive.
        """
        units = probeable_of(self)
        return traced_unit(units, self.provenance, concept, unit, site).spans(units, text)

    def encode(self, texts: list[str]) -> np.ndarray:
        """Returns the vectors for `features.encoder`. Without a length limit of its own, the model
        reads only the start of each text."""
        has_length = probeable_of(self).own_vectors is not None
        return self.embed(texts if has_length else [text[:ENCODER_CHARS] for text in texts])

    def to(self, device: str) -> "Model":
        self.network.to(device)
        if self.source:
            self.source.to(device)
        return self


def embedded_site(units: Probeable, name: str | None) -> str:
    """Returns the site that gives one vector for each text, and says so if it is not `name`."""
    site = choose_site(units, name, per_position=False)
    if name and site != name:
        logger.warning(
            "The site %s has many vectors for each text, so the embedding pools them as %s: %s. "
            "To choose the pooling yourself, name one of these sites: %s.",
            name,
            site,
            units.sites[site].description,
            ", ".join(related_sites(units, name)),
        )
    return site


def require_length(length: int) -> None:
    if not 0 <= length <= MOST_SAMPLED_BYTES:
        raise UserError(
            f"The length cannot be {length:,}. Ask for up to {MOST_SAMPLED_BYTES:,} bytes."
        )


def wrong_kind(wanted: str, model: Model, remedy: str) -> UserError:
    found = f"a {task_of(model).name} ({model.kind})"
    return UserError(f"This needs {wanted}, and the model is {found}. {remedy}")


def _no_classifier(model: Model) -> UserError:
    remedy = (
        "Train one with `textnets train token-densenet`, or make one with "
        "`textnets probe --register`."
    )
    return wrong_kind("a classifier", model, remedy)


def classifier_of(model: Model) -> Classifier:
    if not isinstance(model.network, Classifier):
        raise _no_classifier(model)
    return model.network


def predictor_of(model: Model) -> Callable[..., list[Json]]:
    if not (predict := task_of(model).predict):
        raise _no_classifier(model)
    return predict


def dictionary_of(model: Model) -> Dictionary:
    if task_of(model) is not RECONSTRUCTION:
        raise wrong_kind("a dictionary", model, "Train one with `textnets train dictionary`.")
    return cast(Dictionary, model.network)


def _no_language_model(model: Model) -> UserError:
    remedy = (
        "Train one with `textnets train char-lstm`, or name one such as hf:distilbert/distilgpt2."
    )
    return wrong_kind("a language model", model, remedy)


def generator_of(model: Model) -> TextGenerator:
    if not model.settings.kind.probeable or not (generator := probeable_of(model).generator):
        raise _no_language_model(model)
    return generator


def steering_of(model: Model, site: str | None) -> tuple[Steerable, int]:
    """Returns the object that steers `site`, and the site's number of units."""
    if model.settings.kind.probeable:
        units = probeable_of(model)
        if steering := units.steering(site := choose_site(units, site)):
            return steering, units.sites[site].width
    raise _no_language_model(model if model.labels else model.source or model)


def task_of(model: Model) -> Task:
    return model.settings.task


def as_trained(options: ReadOptions, *models: Model) -> ReadOptions:
    """Options under which new data is read as the models' training data was."""
    corpora = (model.provenance.corpus for model in models)
    known = tuple(columns for corpus in corpora if corpus for columns in corpus.columns)
    exact = options.exact_labels or any(has_lookalikes(model.labels) for model in models)
    return replace(options, known_columns=known, exact_labels=exact)


def inputs_of(featurizer: Featurizer | None, source: Model | None) -> Featurizer | Probeable | None:
    """What a network is built on. A classifier reads its encoder through its featurizer."""
    return probeable_of(source) if source and not featurizer else featurizer


def untrained_model(
    settings: Settings,
    featurizer: Featurizer | None = None,
    labels: Iterable[str] = (),
    source: Model | None = None,
) -> Model:
    labels = list(labels)
    network = settings.build(inputs_of(featurizer, source), len(labels))
    return Model(settings, network, featurizer, labels, source=source)


def probeable_of(model: Model) -> Probeable:
    settings = model.settings
    if settings.kind.probeable is None:
        others = ", ".join(name for name, kind in all_kinds().items() if kind.probeable)
        raise UserError(f"A model of kind {model.kind} has no units to read. Use one of: {others}.")
    inputs = inputs_of(model.featurizer, model.source)
    build_untrained = partial(settings.build, inputs, len(model.labels))
    return settings.kind.probeable(model.network, inputs, build_untrained)


def requirements_of(model: Model) -> list[str]:
    """The packages that it needs to run, besides torch, NumPy and safetensors."""
    of_source = requirements_of(model.source) if model.source else []
    return [*model.settings.kind.requires, *model.network.requires, *of_source]


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def remember_texts(model: Model, learned: LearnedTexts) -> None:
    content = learned.to_bytes()
    model.provenance = replace(model.provenance, learned_texts=_checksum(content))
    model.read_learned = partial(bytes, content)


def learned_file(model: Model) -> dict[str, bytes]:
    """Empty if the model has no such file, or if the file that is there is another model's."""
    if model.read_learned and model.provenance.learned_texts:
        with suppress(FileNotFoundError):
            if _checksum(content := model.read_learned()) == model.provenance.learned_texts:
                return {LEARNED_FILE: content}
    return {}


def learned_texts(model: Model) -> LearnedTexts:
    """Returns the texts that the model, its parent and its source learned from."""
    content = learned_file(model).get(LEARNED_FILE)
    return LearnedTexts.from_bytes(content) if content else LearnedTexts(unknown=(model.name,))


def to_files(model: Model) -> dict[str, bytes]:
    """All that the model needs to run. The description comes last, and must be written last."""
    network_files = model.network.files()
    files = network_files | (model.featurizer.files() if model.featurizer else {})
    if model.source:
        files |= {SOURCE + name: content for name, content in to_files(model.source).items()}
    description = {
        "format_version": MODEL_FORMAT,
        "settings": model.settings.flat(),
        "labels": model.labels,
        "network_files": list(network_files),
        "info": asdict(model.provenance),
    }
    return files | {DESCRIPTION: json.dumps(description, indent=1).encode()}


def _read_model(read: Callable[[str], bytes], name: str) -> Model:
    stored = upgrade_model(json.loads(read(DESCRIPTION)), name, setting_names)
    settings, labels = Settings.from_flat(stored["settings"]), stored["labels"]
    featurizer = load_featurizer(read) if settings.features else None
    source = _read_model(lambda file: read(SOURCE + file), name) if settings.source_key else None
    files = {file: read(Path(file).name) for file in stored["network_files"]}
    network = settings.load(files, inputs_of(featurizer, source), len(labels))
    provenance = from_json(Provenance, stored["info"])
    return Model(settings, network, featurizer, labels, provenance, source, name)


def from_files(read: Callable[[str], bytes], name: str, device: str = "cpu") -> Model:
    try:
        model = _read_model(read, name)
    except (OSError, ValueError, KeyError, RuntimeError, safetensors.SafetensorError) as error:
        raise UserError(
            f"{name} is not a whole textnets model ({error}). Export or copy it again."
        ) from error
    return model.to(device)


def from_hugging_face(name: str) -> Model:
    network, revision = Pretrained.load(str(Path(name).expanduser()))
    settings = Settings(PretrainedSettings(name, revision))
    return Model(settings, network, provenance=Provenance(revision=revision), name=f"hf:{name}")


def from_folder(folder: "Path | Location") -> Model:
    return from_files(lambda name: (folder / name).read_bytes(), str(folder))


def save_source(model: Model, cache: "Location") -> None:
    """Stores a model beside what was computed from it, so that workers need no registry."""
    for name, content in to_files(model).items():
        (cache / "source" / name).write_bytes(content)


def reopen_source(cache: "Location", device: str = "cpu") -> Model:
    return from_folder(cache / "source").to(device)
