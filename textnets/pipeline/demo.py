"""The pipeline with a small budget, on the user's files or on made-up reviews."""

import json
import logging
import random
from collections.abc import Iterator, Sequence

from textnets.corpus.inputs import input_files
from textnets.corpus.manifest import claim
from textnets.corpus.synthetic import ADJECTIVES, FACTS, PRODUCTS
from textnets.io.outputs import Outputs
from textnets.io.readers.options import ReadOptions, Splitting
from textnets.io.storage import Location, PathLike, storage_root
from textnets.pipeline.folder import owning_folder, pipeline_files
from textnets.pipeline.inputs import CORPUS, Inputs, PipelineRequest
from textnets.pipeline.journal import INDEX, JOURNAL
from textnets.pipeline.recipes import Recipes
from textnets.pipeline.submission import submit
from textnets.records import Json
from textnets.runs.workers import WorkerRequest
from textnets.stages.prepare import prepare

logger = logging.getLogger(__name__)

OFF_SIDE = 0.02  # the share of opinions that go against their writer's mood
CHANGED_MINDS = (
    0.4  # the share of reviews in which only the order of the sentences tells the rating
)
CHANGE = "But then I changed my mind."
# `this` is on the opinion's side, and `opposite` on the other.
OPINIONS = (
    "The {noun} is {this}.",
    "It is {this} and {also}.",
    "Just {this}!",
    "It is not {opposite}.",
)
EXPERIENCES = (
    ("It broke after a week.", "The seller never answered.", "A part was missing."),
    ("It was easy to set up.", "The price was fair.", "It has lasted for years."),
)
SECONDS, REVIEWS, SYNTHETIC = 120, 6000, "synthetic.jsonl"
SMALL = {
    "features.max_tokens": 64,
    "model.growth_rate": [8, 16],
    "classifier.model.embedding_size": 32,
}


def _opinions(choose: random.Random, category: str, liked: bool, count: int) -> list[str]:
    sentences = []
    for template in choose.choices(OPINIONS, k=count):
        side = liked != (choose.random() < OFF_SIDE)
        (this, also), opposite = (
            choose.sample(ADJECTIVES[side], 2),
            choose.choice(ADJECTIVES[not side]),
        )
        noun = choose.choice(PRODUCTS[category])
        sentences.append(template.format(noun=noun, this=this, also=also, opposite=opposite))
    return sentences


def demo_reviews(count: int, seed: int = 0) -> Iterator[Json]:
    choose = random.Random(seed)
    for _ in range(count):
        category, liked = choose.choice(list(PRODUCTS)), choose.random() < 0.5
        noun, number = choose.choice(PRODUCTS[category]), choose.randint(2, 40)
        sentences = [f"I bought the {noun}."]
        if choose.random() < 0.3:
            sentences.append(choose.choice(FACTS).format(noun=noun, number=number))
        if choose.random() < CHANGED_MINDS:
            sentences += [*_opinions(choose, category, not liked, choose.randint(2, 4)), CHANGE]
        sentences += _opinions(choose, category, liked, choose.randint(3, 4))
        if choose.random() < 0.25:
            sentences.append(choose.choice(EXPERIENCES[liked]))
        yield {
            "text": " ".join(sentences),
            "label": category,
            "rating": choose.randint(1, 2) + 3 * liked,
        }


def demo(
    paths: Sequence[PathLike], folder: Location, overwrite: bool, options: ReadOptions
) -> Json:
    """Each demo starts afresh, so it replaces even an earlier demo only if told to."""
    is_synthetic = not paths
    names = [*pipeline_files(), JOURNAL, *([SYNTHETIC] if is_synthetic else [])]
    outputs = Outputs.claim(folder, names, overwrite, input_files(paths))
    claim(folder / CORPUS, overwrite, input_files(paths))
    with owning_folder(folder):
        if is_synthetic:
            logger.warning(
                "No files were given, so the demo makes up its reviews. They are synthetic."
            )
            lines = (json.dumps(review) + "\n" for review in demo_reviews(REVIEWS))
            outputs.write({SYNTHETIC: "".join(lines).encode()})
            paths = [folder / SYNTHETIC]
        corpus = prepare(paths, folder / CORPUS, options, Splitting(), overwrite)
        outputs.delete([JOURNAL, INDEX])
        request = PipelineRequest(
            Inputs([corpus.location], ReadOptions(), Splitting()),
            folder,
            "demo",
            Recipes.of("char_lstm", "token_densenet", SMALL),
            WorkerRequest.of(None, None),
            storage_root(None),
            SECONDS,
            overwrite=overwrite,
            can_raise_time=False,
            is_synthetic=is_synthetic,
            lm_ending="lstm",
        )
        return submit(request)
