"""Writing for a class, with a supervised unit as the guide.

The model writes many candidates side by side. Every few bytes they are drawn again, with better
odds for those that have moved the unit towards the class. This is sequential Monte Carlo. Every
word is one that the model chose itself, so the text stays fluent.
"""

import torch
from torch import Tensor

from textnets.models.byte_units import decoded, draw, prompt_bytes
from textnets.models.lstm.inference import ENDS_WORD
from textnets.models.lstm.network import CharLM
from textnets.models.lstm.units import Stepper

CANDIDATES, STRETCH_BYTES = 48, 8
USUAL_STRENGTH = 0.25  # Twice this makes the samples repeat themselves.


def _direction(width: int, wanted: int) -> Tensor:
    """Returns how much each supervised unit counts for the class."""
    if width == 1:
        return torch.tensor([2.0 * wanted - 1])
    return torch.eye(width)[wanted] - 1 / width


def _traced_back(stretches: list[Tensor], survivors: list[Tensor]) -> Tensor:
    """Returns the bytes of each sample's first candidate, from those of its ancestors."""
    rows, parts = torch.arange(0, len(survivors[0]), CANDIDATES), []
    for stretch, kept in zip(stretches[::-1], survivors[::-1], strict=True):
        parts.append(stretch[rows := kept[rows]])
    return torch.cat(parts[::-1], 1)


@torch.no_grad()
def write_for_class(
    network: CharLM,
    wanted: int,
    strength: float,
    prompt: str,
    length: int,
    temperature: float,
    seed: int,
    count: int,
) -> list[str]:
    head = network.supervised
    assert head
    if not length:
        return [""] * count
    rows, direction = count * CANDIDATES, strength * _direction(head.width, wanted)
    step, generator = Stepper(network, rows, None), torch.Generator().manual_seed(seed)
    for byte in prompt_bytes(prompt):
        logits = step(torch.full((rows,), byte))
    stretches, survivors = [], []
    for start in range(0, length, STRETCH_BYTES):
        gains, written = torch.zeros(rows), []
        for _ in range(min(STRETCH_BYTES, length - start)):
            written.append(tokens := draw(logits, temperature, generator))
            has_ended = torch.from_numpy(ENDS_WORD[step.previous, tokens.numpy()])
            logits = step(tokens)
            gains += has_ended * (head.word_score(step.summed).cpu() @ direction)
        odds = gains.view(count, CANDIDATES).softmax(1)
        drawn = torch.multinomial(odds, CANDIDATES, replacement=True, generator=generator)
        kept = (drawn + CANDIDATES * torch.arange(count)[:, None]).flatten()
        step.keep(kept)
        logits = logits[kept]
        stretches.append(torch.stack(written, 1))
        survivors.append(kept)
    return decoded(_traced_back(stretches, survivors))
