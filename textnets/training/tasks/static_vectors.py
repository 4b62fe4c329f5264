"""Static vectors: an encoder's output for each of its word pieces alone, as in Model2Vec."""

import unicodedata
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from textnets.features.cache import INDEX
from textnets.features.featurizer import HUGGING_FACE, StaticVectors
from textnets.features.pieces import INSIDE
from textnets.features.text import cased_tokens
from textnets.io.progress import progress_bar
from textnets.io.storage import Location, cache_key, finished_folder, new_cache_folder
from textnets.models.huggingface.network import Pretrained

WIDTH = 128  # principal components to keep; 192 were no more accurate, and slower
PIECES_AT_ONCE = 512
VECTORS = "vectors.safetensors"


def _pieces(network: Pretrained) -> dict[str, int]:
    """The ids of the pieces that our tokens can hold, under our names for them, in lower case.

    Tokenizers mark the start of a word in different ways, which decoding turns into a space.
    """
    tokenizer, before = network.tokenizer, network.tokenize(["a"])["input_ids"][0]
    ids = sorted(set(range(len(tokenizer))) - set(tokenizer.all_special_ids))
    decoded = tokenizer.backend_tokenizer.decode_batch([[*before, own] for own in ids])
    texts = [text.lstrip().removeprefix("a") for text in decoded]
    found: dict[str, int] = {}
    # Where two pieces get one name, the one that was in lower case already wins.
    for text, own in sorted(zip(texts, ids, strict=True), key=lambda x: x[0] != x[0].lower()):
        if not (piece := text.strip().lower()) or "\ufffd" in piece:
            continue
        is_in_word = piece[0].isalnum() or unicodedata.category(piece[0]).startswith("M")
        if is_in_word and not text[0].isspace():
            found.setdefault(INSIDE + piece, own)
        elif cased_tokens(piece) == [piece]:
            found.setdefault(piece, own)
    # Chinese has no spaces, so some tokenizers know its characters only inside a word.
    letters = {name[-1]: own for name, own in found.items() if name[:-1] == INSIDE}
    return letters | found


@torch.no_grad()
def _outputs(network: Pretrained, ids: list[int]) -> torch.Tensor:
    parts = []
    with progress_bar("Computing static vectors", len(ids)) as update:
        for start in range(0, len(ids), PIECES_AT_ONCE):
            update(start, f"{start:,} word pieces")
            some = ids[start : start + PIECES_AT_ONCE]
            framed = torch.tensor([[*network.prefix, own, *network.suffix] for own in some])
            states = network.transformer.base_model(input_ids=framed).last_hidden_state
            parts.append(states[:, -1] if network.causal else states.mean(1))
    return torch.cat(parts)


def _principal_components(outputs: torch.Tensor) -> np.ndarray:
    centred = outputs - outputs.mean(0)
    axes = torch.linalg.eigh((centred.T @ centred).double()).eigenvectors.flip(1)[:, :WIDTH]
    reduced = centred @ axes.float()
    return (reduced / reduced.std()).half().numpy()


def _identity(name: str) -> object:
    """A folder is known by its content. A model of the Hub stays at the revision first read."""
    if not (folder := Path(name).expanduser()).is_dir():
        return name
    return [Location.of(file).sha256() for file in sorted(folder.iterdir()) if file.is_file()]


def ensure_static_vectors(storage: Location, model: str) -> StaticVectors:
    """`model` is hf:NAME. It is loaded only if `storage` lacks its vectors."""
    name = model.removeprefix(HUGGING_FACE)
    cache = storage / "vectors" / cache_key([_identity(name), WIDTH])
    if not (folder := finished_folder(cache, INDEX)):
        network, revision = Pretrained.load(str(Path(name).expanduser()))
        pieces = _pieces(network)
        vectors = _principal_components(_outputs(network, list(pieces.values())))
        folder = new_cache_folder(cache)
        (folder / VECTORS).write_bytes(safetensors.numpy.save({"vectors": vectors}))
        origin = f"{model}@{revision}" if revision else HUGGING_FACE + cache.name
        (folder / INDEX).write_json({"origin": origin, "pieces": list(pieces)})
    index, arrays = (folder / INDEX).read_json(), (folder / VECTORS).read_bytes()
    return StaticVectors(
        index["origin"], index["pieces"], safetensors.numpy.load(arrays)["vectors"]
    )
