"""What all classifiers share: scores from one or more components, mixed into probabilities."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.features.featurizer import Featurizer
from textnets.models.network import INFERENCE_ROWS, Network
from textnets.models.probeable import Activations, Along, Probeable, Site, choose_site
from textnets.models.tasks import macro_f1

STRENGTHS = (0, 0.25, 0.5, 0.75, 1)
NUDGES = (0, -0.25, 0.25, -0.5, 0.5, -1, 1)
LEAST_ROWS = 20  # of a class whose own offset is fitted; with fewer it would fit their noise
PRIOR_TEXTS = 4  # pull a rare label's threshold towards that for an F1 of one half
POOLED = "pooled_channels"


def macro_f1_offsets(logits: Tensor, labels: Tensor) -> Tensor:
    """Undoes part of each class's prior (Menon et al. 2021), and then nudges each large class."""
    classes = logits.shape[1]
    counts = labels.bincount(minlength=classes)
    rarity = -(counts + 1).double().log()

    def score(offsets: Tensor) -> float:
        return macro_f1(logits + offsets, labels)

    offsets = max((strength * (rarity - rarity.mean()) for strength in STRENGTHS), key=score)
    for label in (counts >= LEAST_ROWS).nonzero()[:, 0]:
        offsets = max((offsets + x * F.one_hot(label, classes) for x in NUDGES), key=score)
    return offsets


@dataclass(frozen=True)
class LinearComponent:
    """Weights that a solver can fit in one go. They are views of the model's parameters."""

    weight: Tensor  # (inputs, classes)
    bias: Tensor
    ngrams: slice | None  # the columns that it reads, or None for the encoder's vector
    cost: float  # an SVM's C


def label_loss(scores: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
    """Summed. `targets` are class numbers, or rows of 0 and 1 where texts have sets of labels."""
    if targets.ndim == 2:
        return F.binary_cross_entropy_with_logits(scores, targets.to(scores.dtype), reduction="sum")
    return F.cross_entropy(scores, targets, label_smoothing=smoothing, reduction="sum")


def _minimise(parameters: list[Tensor], loss_of: Callable[[], Tensor]) -> None:
    optimizer = torch.optim.LBFGS(parameters, max_iter=50, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        (loss := loss_of()).backward()
        return loss

    optimizer.step(objective)


class Classifier(Network):
    """`forward` returns raw scores as (batch, classes, components)."""

    mix: Tensor
    offsets: Tensor | None
    thresholds: Tensor
    never_empty: Tensor
    multi_label = False
    has_units = False  # whose sum, with weights, is its first component
    aims_at_macro_f1 = False
    head: tuple[str, ...] = ("output.",)  # how the names of the weights for each class begin

    def __init__(self, components: int = 1) -> None:
        super().__init__()
        self.register_buffer("mix", torch.ones(components))
        self.register_buffer("offsets", None)  # one for each class, which validation sets

    def use_label_sets(self, classes: int) -> None:
        self.multi_label = True
        self.offsets = torch.zeros(classes)
        self.register_buffer("thresholds", torch.full((classes,), 0.5))
        self.register_buffer("never_empty", torch.tensor(False))
        if isinstance(output := getattr(self, "output", None), nn.Linear):
            nn.init.constant_(output.bias, -math.log(classes))  # or it would first learn to say no

    def aim_at_macro_f1(self, classes: int) -> None:
        self.aims_at_macro_f1 = True
        self.offsets = torch.zeros(classes)

        def supply_offsets(_module: nn.Module, state: dict[str, Tensor], *_: object) -> None:
            state.setdefault("offsets", torch.zeros(classes))  # Not every stored model has them.

        self.register_load_state_dict_pre_hook(supply_offsets)

    def start_from(self, parent: Network, same_labels: bool) -> None:
        calibration = (name for name, _ in parent.named_buffers(recurse=False))
        skipped = (*calibration, *(() if same_labels else self.head))
        own = self.state_dict()
        for name, x in parent.state_dict().items():
            if name == "embedding":  # New classes may have brought new words.
                own[name][: len(x)] = x
            elif not name.startswith(skipped) and name in own and own[name].shape == x.shape:
                own[name].copy_(x)

    def text_batches(self, texts: Sequence[str]) -> Sequence[Sequence[str]]:
        """For inference."""
        return [texts[at : at + INFERENCE_ROWS] for at in range(0, len(texts), INFERENCE_ROWS)]

    def input_batches(self, featurizer: Featurizer, texts: Sequence[str]) -> Iterator[list[Tensor]]:
        for batch in self.text_batches(texts):
            yield [x.to(self.device) for x in featurizer.tensors(featurizer.encode(batch))]

    def score_texts(self, featurizer: Featurizer | None, texts: Sequence[str]) -> Iterator[Tensor]:
        """Batch by batch, since all components' scores for many classes are large."""
        assert featurizer
        return (self(*inputs) for inputs in self.input_batches(featurizer, texts))

    def hand_over_linear_components(self, training_bytes: float) -> list[LinearComponent]:
        """Those that a solver is to fit, for this much text. They get no more gradients."""
        return []

    def estimate_statistics(self, batches: Iterable[Sequence[Tensor]]) -> None:
        """Sets the statistics of batch norm, if the network has any, from training inputs."""

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return label_loss(outputs[..., 0], targets)

    def logits(self, scores: Tensor) -> Tensor:
        mixed = scores.double() @ self.mix.to(scores.device).double()
        return mixed if self.offsets is None else mixed + self.offsets.to(scores.device)

    def probabilities(self, scores: Tensor) -> Tensor:
        logits = self.logits(scores)
        return logits.sigmoid() if self.multi_label else logits.softmax(1)

    def chosen(self, probabilities: Tensor) -> Tensor:
        """Which labels each text gets, where it may have several."""
        margins = probabilities / self.thresholds.to(probabilities.device)
        best = F.one_hot(margins.argmax(1), margins.shape[1]).bool()
        return (margins >= 1) | (best & bool(self.never_empty))

    def calibrate(self, scores: Tensor, labels: Tensor) -> None:
        """Temperature scaling, with one temperature for each component, and the offsets if any."""
        scores = scores.detach().double()
        if self.multi_label:
            self._calibrate_sets(scores, labels.double())
            return
        log_mix = scores.new_zeros(len(self.mix), requires_grad=True)
        offsets = scores.new_zeros(scores.shape[1], requires_grad=self.offsets is not None)

        # The smoothing (as in Platt's method) and the prior keep a small, perfectly
        # classified validation set from driving the probabilities to 0 and 1.
        def loss() -> Tensor:
            logits = scores @ log_mix.clamp(-10, 10).exp() + offsets
            fit = F.cross_entropy(logits, labels, label_smoothing=1 / (len(labels) + 2))
            return fit + (log_mix.square().sum() / 8 + 5 * offsets.square().sum()) / len(labels)

        _minimise([log_mix] if self.offsets is None else [log_mix, offsets], loss)
        if self.offsets is not None:
            self.offsets.copy_(offsets.detach())
        self.mix.copy_(log_mix.detach().clamp(-10, 10).exp())
        if self.aims_at_macro_f1 and self.offsets is not None:
            self.offsets += macro_f1_offsets(self.logits(scores), labels)

    def _calibrate_sets(self, scores: Tensor, targets: Tensor) -> None:
        """Also an offset for each label, near a shared one, and each label's threshold."""
        sizes = len(self.mix), 1, targets.shape[1]
        log_mix, shared, own = (scores.new_zeros(size, requires_grad=True) for size in sizes)

        def loss() -> Tensor:
            fit = label_loss(scores @ log_mix.clamp(-10, 10).exp() + shared + own, targets)
            priors = (log_mix.square().sum() + shared.square().sum()) / 8 + own.square().sum()
            return (fit + priors) / len(targets)

        _minimise([log_mix, shared, own], loss)
        self.mix.copy_(log_mix.detach().clamp(-10, 10).exp())
        assert self.offsets is not None
        self.offsets.copy_((shared + own).detach())
        self.never_empty.fill_(bool(targets.any(1).all()))
        # With calibrated probabilities, F1 is best at half its own value (Lipton et al. 2014).
        said = self.probabilities(scores) >= 0.4
        doubled, counted = 2 * (said * targets).sum(0), said.sum(0) + targets.sum(0)
        f1 = (doubled + 0.5 * PRIOR_TEXTS) / (counted + PRIOR_TEXTS)
        self.thresholds.copy_(f1 / 2)
        if self.aims_at_macro_f1:  # Few texts leave a rare label's probabilities too low.
            seen = targets.sum(0) + 0.5
            self.thresholds *= seen / (seen + PRIOR_TEXTS)


class PooledClassifier(Classifier):
    output: nn.Linear
    has_units = True

    def units(self, *inputs: Tensor) -> Tensor:
        """(batch, channels): what `output` reads."""
        raise NotImplementedError

    def units_along(self, featurizer: Featurizer, text: str) -> Along | None:
        """Returns the units at each word before pooling, unless it reads the text as one vector."""
        return None


@dataclass(frozen=True)
class PooledUnits(Probeable):
    network: PooledClassifier
    featurizer: Featurizer
    build_untrained: Callable[[], PooledClassifier]

    @property
    def sites(self) -> Mapping[str, Site]:
        width = self.network.output.in_features
        return {POOLED: Site("the pooled channels before the last layer", width, detects=True)}

    @torch.no_grad()
    def read(
        self,
        texts: Sequence[str],
        positions: Sequence[np.ndarray] = (),
        sites: Collection[str] | None = None,
    ) -> Activations:
        batches = self.network.input_batches(self.featurizer, texts)
        parts = [self.network.units(*inputs).cpu() for inputs in batches]
        units = torch.cat([torch.zeros(0, self.network.output.in_features), *parts])
        return Activations({POOLED: units.numpy()}, {})

    def traced_site(self, name: str | None) -> str | None:
        return choose_site(self, name) if self.network.units_along(self.featurizer, "a") else None

    def along(self, text: str, site: str) -> Along:
        along = self.network.units_along(self.featurizer, text)
        return along or Along(text, np.zeros((0, 2), int), np.zeros((0, self.sites[site].width)))

    def untrained(self) -> "PooledUnits":
        return replace(self, network=self.build_untrained().to(self.network.device).eval())
