"""Each kind of model by name: its settings, and how to build it."""

import torch
from torch import nn

from textnets.features.featurizer import Featurizer
from textnets.features.tokens import Tokens
from textnets.models.char_lm import CharLM, CharLMSettings
from textnets.models.clstm import CLSTM, CLSTMSettings
from textnets.models.densenet import DenseNet, DenseNetSettings
from textnets.models.linear import Linear, LinearSettings
from textnets.models.token_densenet import TokenDenseNet, TokenDenseNetSettings

ModelSettings = (
    CharLMSettings | DenseNetSettings | TokenDenseNetSettings | CLSTMSettings | LinearSettings
)

KINDS: dict[str, type[ModelSettings]] = {
    "char-lstm": CharLMSettings,
    "char-mlstm": CharLMSettings,
    "densenet": DenseNetSettings,
    "token-densenet": TokenDenseNetSettings,
    "clstm": CLSTMSettings,
    "naive-bayes": LinearSettings,
    "svm": LinearSettings,
}


def build_model(
    settings: ModelSettings, featurizer: Featurizer | None, classes: int, seed: int
) -> nn.Module:
    """An untrained model whose weights depend on `seed` alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if isinstance(settings, CharLMSettings):
            return CharLM(settings)
        assert featurizer is not None
        if isinstance(settings, DenseNetSettings):
            return DenseNet(settings, featurizer.width, classes)
        if isinstance(settings, TokenDenseNetSettings):
            assert isinstance(featurizer, Tokens)
            return TokenDenseNet(settings, featurizer, classes)
        if isinstance(settings, CLSTMSettings):
            return CLSTM(settings, classes)
        return Linear(featurizer.width, classes)
