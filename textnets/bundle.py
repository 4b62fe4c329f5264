"""A trained model as a folder of JSON and safetensors. Nothing in it is a pickle."""

import json
from collections.abc import Callable, Iterable, Mapping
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
from textnets.models.classifier import Classifier, input_batches
from textnets.models.kinds import all_kinds, build_model
from textnets.models.linear import load_linear
from textnets.models.lm_inference import document_bits, sample
from textnets.models.lm_network import CharLM
from textnets.models.network import Network
from textnets.models.probeable import Probeable, has_positions
from textnets.models.settings import Settings
from textnets.models.tasks import LABEL, Task
from textnets.models.unit_classifier import Pooling, UnitClassifier

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"


class Model:
    """A language model or a classifier, with everything it needs to read raw text.

    `labels` is empty for a language model. `info` says how the model was made.
    """

    def __init__(
        self,
        settings: Settings,
        network: Network,
        featurizer: Featurizer | None = None,
        labels: Iterable[str] = (),
        info: Mapping[str, Any] | None = None,
    ) -> None:
        self.labels = list(labels)
        self.info = dict(info or {})
        self._settings, self._network, self._featurizer = settings, network.eval(), featurizer

    @property
    def kind(self) -> str:
        return self._settings.model.kind

    def predict(self, texts: str | Iterable[str], top_k: int = 1) -> list[dict[str, Any]]:
        """`prediction` and its probability `score` for each text.

        With `top_k`, the runners-up follow as `prediction_2`, `score_2` and so on.
        """
        probabilities = self.probabilities(texts)
        ranked = np.argsort(-probabilities, axis=1, kind="stable")[:, :top_k]
        rows = []
        for order, scores in zip(ranked, probabilities, strict=True):
            row: dict[str, Any] = {}
            for place, label in enumerate(order, 1):
                suffix = f"_{place}" if place > 1 else ""
                row[f"prediction{suffix}"] = self.labels[label]
                row[f"score{suffix}"] = round(float(scores[label]), 6)
            rows.append(row)
        return rows

    @torch.no_grad()
    def probabilities(self, texts: str | Iterable[str]) -> np.ndarray:
        """(texts, labels), in the order of `labels`."""
        network, texts = classifier_of(self), _as_list(texts)
        parts = [torch.zeros(0, len(self.labels), len(network.mix))]
        if isinstance(network, UnitClassifier):
            parts.append(network(byte_rows(map(frame, texts))).cpu())
        else:
            assert self._featurizer is not None
            batches = input_batches(self._featurizer, texts, network.device)
            parts += [network(*inputs).cpu() for inputs in batches]
        return network.logits(torch.cat(parts)).softmax(1).numpy()

    def bits_per_byte(self, texts: str | Iterable[str]) -> np.ndarray:
        """How well a language model predicts each text, reading it from a fresh state."""
        documents = byte_rows(map(frame, _as_list(texts)))
        return document_bits(language_model_of(self), documents) / (documents.lengths - 1)

    def generate(
        self,
        prompt: str = "",
        *,
        length: int = 400,
        temperature: float = 0.8,
        seed: int = 0,
        clamp: Mapping[int, float] | None = None,
    ) -> str:
        """`prompt` and up to `length` more bytes. `clamp` holds cell states at given values."""
        network = language_model_of(self)
        clamps = torch.full((1, network.num_units), torch.nan)
        for unit, value in (clamp or {}).items():
            if not 0 <= unit < network.num_units:
                raise UserError(
                    f"The model has no unit {unit}. Choose from 0 to {network.num_units - 1}."
                )
            clamps[0, unit] = value
        return prompt + sample(network, prompt, length, temperature, seed, clamps)[0]

    def embed(self, texts: str | Iterable[str], pooling: Pooling = "mean_hidden") -> np.ndarray:
        """(texts, units): a language model's state, or a DenseNet's pooled channels."""
        units, texts = probeable_of(self), _as_list(texts)
        found = units.read(list(map(clean, texts)) if has_positions(units) else texts).of_documents
        if len(found) > 1 and pooling not in found:
            raise UserError(f"There is no pooling {pooling}. {suggest(pooling, found)}")
        return found[pooling] if len(found) > 1 else next(iter(found.values()))


def _as_list(texts: str | Iterable[str]) -> list[str]:
    listed = [texts] if isinstance(texts, str) else list(texts)
    for at, text in enumerate(listed):
        if not isinstance(text, str):
            raise UserError(f"Text {at} is {text!r}, not a string. Pass '' for a missing text.")
    return listed


def classifier_of(model: Model) -> Classifier:
    if not isinstance(model._network, Classifier):
        raise UserError(
            f"This needs a classifier, and the model is a language model ({model.kind}). Train one "
            "with `textnets train token-densenet`, or make one with `textnets probe --register`."
        )
    return model._network


def language_model_of(model: Model) -> CharLM:
    network = model._network
    if isinstance(network, UnitClassifier):
        return network.reader
    if not isinstance(network, CharLM):
        raise UserError(
            f"This needs a language model, and the model is a classifier ({model.kind}). "
            "Train one with `textnets train char-lstm`."
        )
    return network


def task_of(model: Model) -> Task:
    return LABEL if isinstance(model._network, UnitClassifier) else model._settings.kind.task


def probeable_of(model: Model) -> Probeable:
    settings, network = model._settings, model._network
    if settings.kind.probeable is None:
        others = ", ".join(name for name, kind in all_kinds().items() if kind.probeable)
        raise UserError(f"A model of kind {model.kind} has no units to read. Use one of: {others}.")
    return settings.kind.probeable(
        network.reader if isinstance(network, UnitClassifier) else network,
        model._featurizer,
        partial(
            build_model, settings.model, model._featurizer, len(model.labels), settings.train.seed
        ),
    )


def with_linear_head(
    model: Model,
    pooling: Any,
    labels: list[str],
    weights: tuple[np.ndarray, np.ndarray],
    info: Mapping[str, Any],
) -> Model:
    """A classifier that reads a language model's units."""
    network = UnitClassifier(language_model_of(model), pooling, len(labels))
    load_linear(network.output, *weights)
    return Model(model._settings, network, None, labels, info)


def to_files(model: Model) -> dict[str, bytes]:
    """The folder's files. The description comes last, and must be written last."""
    network = model._network
    description = {
        "format_version": FORMAT_VERSION,
        "settings": model._settings.to_dict(),
        "labels": model.labels,
        "pooling": network.pooling if isinstance(network, UnitClassifier) else None,
        "info": model.info,
    }
    weights = {name: x.cpu().contiguous() for name, x in network.state_dict().items()}
    return {
        **(model._featurizer.files() if model._featurizer else {}),
        WEIGHTS: safetensors.torch.save(weights),
        DESCRIPTION: json.dumps(description, indent=1).encode(),
    }


def from_files(read: Callable[[str], bytes], name: str, device: str = "cpu") -> Model:
    try:
        description = json.loads(read(DESCRIPTION))
        check_format(f"The model {name}", description.get("format_version"), FORMAT_VERSION)
        settings, labels = Settings.from_dict(description["settings"]), description["labels"]
        featurizer = load_featurizer(read) if settings.features else None
        network = build_model(settings.model, featurizer, len(labels), settings.train.seed)
        if description["pooling"] and isinstance(network, CharLM):
            network = UnitClassifier(network, description["pooling"], len(labels))
        network.load_state_dict(safetensors.torch.load(read(WEIGHTS)))
    except (OSError, ValueError, KeyError, RuntimeError, safetensors.SafetensorError) as error:
        raise UserError(
            f"{name} is not a whole textnets model ({error}). Export or copy it again."
        ) from error
    return Model(settings, network.to(device), featurizer, labels, description["info"])


def from_folder(folder: Path) -> Model:
    return from_files(lambda name: (folder / name).read_bytes(), str(folder))
