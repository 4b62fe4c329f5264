"""A trained model as a folder of JSON and safetensors. Nothing in it is a pickle."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from textnets.corpus.framing import clean, frame
from textnets.errors import UserError, check_format, suggest
from textnets.features.featurizer import Featurizer
from textnets.features.loading import load_featurizer
from textnets.features.ragged import byte_rows
from textnets.io.tables import Texts, texts_of
from textnets.models.answers import answers, explanation
from textnets.models.classifier import Classifier, input_batches
from textnets.models.hf import PretrainedSettings
from textnets.models.hf_network import Pretrained
from textnets.models.kinds import all_kinds
from textnets.models.lm_network import CharLM
from textnets.models.network import Network
from textnets.models.probeable import Probeable, Steerable, Writer, choose_site, has_positions
from textnets.models.settings import Settings
from textnets.models.tasks import LABEL, Task
from textnets.models.unit_classifier import Pooling, UnitClassifier

FORMAT_VERSION = (
    2  # adds the parts below, and settings. A model without them is still written as 1.
)
SOURCE, PRETRAINED = "source.", "hf."  # what the names of a part's files begin with
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
MOST_SAMPLED_BYTES = 10_000_000


class Model:
    """A language model, classifier or dictionary, with everything it needs to read raw text.

    Only a classifier has `labels`. `info` says how the model was made.
    """

    def __init__(
        self,
        settings: Settings,
        network: Network,
        featurizer: Featurizer | None = None,
        labels: Iterable[str] = (),
        info: Mapping[str, Any] | None = None,
        source: "Model | None" = None,
    ) -> None:
        self._source = source
        self.labels = list(labels)
        self.info = dict(info or {})
        self._settings, self._network, self._featurizer = settings, network.eval(), featurizer
        if featurizer and source:
            featurizer.embed = source.embed

    @property
    def kind(self) -> str:
        return self._settings.model.kind

    @property
    def multi_label(self) -> bool:
        return self._settings.train.multi_label

    def predict(
        self,
        texts: Texts,
        top_k: int = 1,
        *,
        min_score: float = 0,
        explain: bool = False,
        text_column: str | None = None,
    ) -> list[dict[str, Any]]:
        """`prediction` and its probability `score` for each text; lists, if it is multi-label.

        `texts` are a string, a list, an array, a series, or a pandas, Polars or Arrow table.
        With `top_k`, the runners-up follow as `prediction_2`, `score_2` and so on. Below
        `min_score`, `prediction` is None or leaves the label out. `explain` adds `explanation`:
        the words whose removal lowers the decision's log-odds most.
        """
        network, texts, rows = classifier_of(self), texts_of(texts, text_column), []
        if not 0 <= min_score <= 1:
            raise UserError(f"The least score cannot be {min_score}. Give a share from 0 to 1.")
        for probabilities in self._probabilities(texts):
            rows += answers(network, probabilities, self.labels, top_k, min_score)
        for row, text in zip(rows, texts, strict=True) if explain else ():
            row["explanation"] = explanation(text, row, self.labels, self.probabilities)
        return rows

    def probabilities(self, texts: Texts, *, text_column: str | None = None) -> np.ndarray:
        """(texts, labels), in the order of `labels`."""
        classifier_of(self)
        texts = texts_of(texts, text_column)
        whole, done = np.zeros((len(texts), len(self.labels))), 0
        for part in self._probabilities(texts):
            whole[done : (done := done + len(part))] = part.numpy()
        return whole

    @torch.no_grad()
    def _probabilities(self, texts: list[str]) -> Iterator[torch.Tensor]:
        """Batch by batch, since all paths' scores for many classes are large."""
        network = classifier_of(self)
        if isinstance(network, UnitClassifier):
            batches = [[byte_rows(map(frame, texts))]] if texts else []
            scores = (network(*inputs) for inputs in batches)
        else:
            assert self._featurizer is not None
            scores = (network(*x) for x in input_batches(self._featurizer, texts, network.device))
        for part in scores:
            yield network.probabilities(part.cpu())

    def bits_per_byte(self, texts: Texts, *, text_column: str | None = None) -> np.ndarray:
        """How well a language model predicts each text, reading it from a fresh state."""
        bits, size = writer_of(self).bits(list(map(clean, texts_of(texts, text_column))))
        return bits / size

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
        if not 0 <= length <= MOST_SAMPLED_BYTES:
            raise UserError(
                f"The length cannot be {length:,}. Ask for up to {MOST_SAMPLED_BYTES:,} bytes."
            )
        steering, width = steering_of(self, site)
        clamps = np.full((1, width), np.nan, np.float32)
        for unit, value in (clamp or {}).items():
            if not 0 <= unit < width:
                raise UserError(f"The model has no unit {unit}. Choose from 0 to {width - 1}.")
            clamps[0, unit] = value
        return prompt + steering.sample(prompt, length, temperature, seed, clamps)[0]

    def embed(
        self,
        texts: Texts,
        pooling: Pooling = "mean_hidden",
        site: str | None = None,
        *,
        text_column: str | None = None,
    ) -> np.ndarray:
        """(texts, units) of `site`, which `textnets inspect` lists. It overrides `pooling`."""
        units, texts = probeable_of(self), texts_of(texts, text_column)
        site = document_site(units, pooling, site)
        cleaned = list(map(clean, texts)) if has_positions(units) else texts
        return units.read(cleaned, (), [site]).of_documents[site]

    def _to(self, device: str) -> "Model":
        self._network.to(device)
        if self._source:
            self._source._to(device)
        return self


def document_site(units: Probeable, pooling: str, site: str | None) -> str:
    if site is None and pooling != "mean_hidden" and len(units.sites) > 1:
        if pooling not in units.sites:
            names = [name for name, found in units.sites.items() if not found.per_position]
            raise UserError(
                f"There is no pooling {pooling}. Name a site. {suggest(pooling, names)}"
            )
        site = pooling
    return choose_site(units, site, per_position=False)


def _not_a(wanted: str, model: Model, remedy: str) -> UserError:
    is_language_model = isinstance(model._network, CharLM)
    role = "classifier" if model.labels else "language model" if is_language_model else None
    found = f"a {role} ({model.kind})" if role else f"of kind {model.kind}"
    return UserError(f"This needs {wanted}, and the model is {found}. {remedy}")


def classifier_of(model: Model) -> Classifier:
    if not isinstance(model._network, Classifier):
        raise _not_a(
            "a classifier",
            model,
            "Train one with `textnets train token-densenet`, or make one with "
            "`textnets probe --register`.",
        )
    return model._network


def byte_model_of(model: Model) -> CharLM:
    network = (
        model._network.reader if isinstance(model._network, UnitClassifier) else model._network
    )
    if not isinstance(network, CharLM):
        raise _not_a(
            "a language model of ours", model, "Train one with `textnets train char-lstm`."
        )
    return network


def _no_language_model(model: Model) -> UserError:
    remedy = (
        "Train one with `textnets train char-lstm`, or name one such as hf:distilbert/distilgpt2."
    )
    return _not_a("a language model", model, remedy)


def writer_of(model: Model) -> Writer:
    if not model._settings.kind.probeable or not (writer := probeable_of(model).writer):
        raise _no_language_model(model)
    return writer


def steering_of(model: Model, site: str | None) -> tuple[Steerable, int]:
    """And how many units it has."""
    if model._settings.kind.probeable:
        units = probeable_of(model)
        if steering := units.steering(site := choose_site(units, site)):
            return steering, units.sites[site].width
    raise _no_language_model(model if model.labels else model._source or model)


def task_of(model: Model) -> Task:
    return LABEL if isinstance(model._network, UnitClassifier) else model._settings.task


def inputs_of(featurizer: Featurizer | None, source: Model | None) -> Featurizer | Probeable | None:
    """What a network is built on. A classifier reads its encoder through its featurizer."""
    return probeable_of(source) if source and not featurizer else featurizer


def probeable_of(model: Model) -> Probeable:
    settings, network = model._settings, model._network
    if settings.kind.probeable is None:
        others = ", ".join(name for name, kind in all_kinds().items() if kind.probeable)
        raise UserError(f"A model of kind {model.kind} has no units to read. Use one of: {others}.")
    inputs = inputs_of(model._featurizer, model._source)
    return settings.kind.probeable(
        network.reader if isinstance(network, UnitClassifier) else network,
        inputs,
        partial(settings.build, inputs, len(model.labels)),
    )


def needs_transformers(model: Model) -> bool:
    return (
        needs_transformers(model._source)
        if model._source
        else isinstance(model._network, Pretrained)
    )


def to_files(model: Model) -> dict[str, bytes]:
    """The folder's files. The description comes last, and must be written last."""
    network = model._network
    files = model._featurizer.files() if model._featurizer else {}
    is_later = model._source or needs_transformers(model) or model._settings.later_keys_in_use
    description = {
        "format_version": FORMAT_VERSION if is_later else 1,
        "settings": model._settings.to_dict(),
        "labels": model.labels,
        "pooling": network.pooling if isinstance(network, UnitClassifier) else None,
        "info": model.info,
    }
    if model._source:
        files |= {SOURCE + name: content for name, content in to_files(model._source).items()}
    if isinstance(network, Pretrained):
        own = network.files()
        description["pretrained_files"] = list(own)
        files |= {PRETRAINED + name: content for name, content in own.items()}
    else:
        weights = {name: x.cpu().contiguous() for name, x in network.state_dict().items()}
        files[WEIGHTS] = safetensors.torch.save(weights)
    return files | {DESCRIPTION: json.dumps(description, indent=1).encode()}


def _read_model(read: Callable[[str], bytes], name: str) -> Model:
    description = json.loads(read(DESCRIPTION))
    check_format(f"The model {name}", description.get("format_version"), FORMAT_VERSION)
    settings, labels = Settings.from_dict(description["settings"]), description["labels"]
    if own := description.get("pretrained_files"):
        pretrained = Pretrained.from_files({file: read(PRETRAINED + file) for file in own})
        return Model(settings, pretrained, info=description["info"])
    featurizer = load_featurizer(read) if settings.features else None
    source = _read_model(lambda file: read(SOURCE + file), name) if settings.source_key else None
    network = settings.build(inputs_of(featurizer, source), len(labels))
    if description["pooling"] and isinstance(network, CharLM):
        network = UnitClassifier(network, description["pooling"], len(labels))
    network.load_state_dict(safetensors.torch.load(read(WEIGHTS)))
    return Model(settings, network, featurizer, labels, description["info"], source)


def from_files(read: Callable[[str], bytes], name: str, device: str = "cpu") -> Model:
    try:
        model = _read_model(read, name)
    except (OSError, ValueError, KeyError, RuntimeError, safetensors.SafetensorError) as error:
        raise UserError(
            f"{name} is not a whole textnets model ({error}). Export or copy it again."
        ) from error
    return model._to(device)


def from_hugging_face(name: str) -> Model:
    network, revision = Pretrained.load(str(Path(name).expanduser()))
    return Model(Settings(PretrainedSettings(name, revision)), network, info={"revision": revision})


def from_folder(folder: Path) -> Model:
    return from_files(lambda name: (folder / name).read_bytes(), str(folder))
