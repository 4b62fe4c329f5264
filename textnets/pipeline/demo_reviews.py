"""Made-up reviews that must be read to be understood: every adjective occurs on both sides."""

import random
from collections.abc import Iterator

from textnets.corpus.synthetic import ADJECTIVES, FACTS, PRODUCTS
from textnets.records import Json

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
