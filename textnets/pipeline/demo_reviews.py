"""Made-up reviews that must be read to be understood: every adjective occurs on both sides."""

import random
from collections.abc import Iterator

from textnets.corpus.synthetic import ADJECTIVES, FACTS, PRODUCTS
from textnets.records import Json

OFF_SIDE = 0.06  # the share of opinions that go against their review
# `this` is on the opinion's side, and `opposite` on the other.
OPINIONS = (
    "The {noun} is {this}.",
    "The {noun} is not {opposite}.",
    "I expected it to be {opposite}, but the {noun} is {this}.",
    "The {noun} is {this}, though they said it was {opposite}.",
    "I would not call the {noun} {opposite}.",
    "I would call the {noun} {this}.",
)
EXPERIENCES = (
    ("It broke after a week.", "The seller never answered.", "A part was missing."),
    ("It was easy to set up.", "The price was fair.", "It has lasted for years."),
)


def demo_reviews(count: int, seed: int = 0) -> Iterator[Json]:
    choose = random.Random(seed)
    for _ in range(count):
        category, liked = choose.choice(list(PRODUCTS)), choose.random() < 0.5
        templates = choose.choices(OPINIONS, k=choose.randint(3, 5))
        templates += choose.sample(FACTS, choose.randint(0, 1))
        templates += [choose.choice(EXPERIENCES[liked])] if choose.random() < 0.3 else []
        choose.shuffle(templates)
        sentences = []
        for template in templates:
            side = liked != (choose.random() < OFF_SIDE)
            this, opposite = (choose.choice(ADJECTIVES[own]) for own in (side, not side))
            noun, number = choose.choice(PRODUCTS[category]), choose.randint(2, 40)
            sentences.append(
                template.format(noun=noun, this=this, opposite=opposite, number=number)
            )
        yield {
            "text": " ".join(sentences),
            "label": category,
            "rating": choose.randint(1, 2) + 3 * liked,
        }
