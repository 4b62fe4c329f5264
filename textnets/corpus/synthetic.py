"""Made-up reviews from templates, for checks that need no data."""

import random
from collections.abc import Iterator
from typing import Any

PRODUCTS = {
    "Books": ["novel", "story", "plot", "chapter", "author", "ending"],
    "Electronics": ["cable", "charger", "screen", "battery", "speaker", "remote"],
    "Garden": ["hose", "shovel", "planter", "mower", "seed mix", "sprinkler"],
    "Kitchen": ["pan", "blender", "knife", "kettle", "toaster", "whisk"],
}
ADJECTIVES = (
    ["awful", "poor", "useless", "disappointing", "terrible", "flimsy"],
    ["great", "excellent", "wonderful", "superb", "perfect", "lovely"],
)
_VERDICTS = (
    ["I regret buying it.", "Do not waste your money.", "I sent it back.", "Never again."],
    ["I love it.", "Highly recommended.", "I would buy it again.", "Worth every penny."],
)
_OPINIONS = [
    "The {noun} is {adjective}.",
    "Such a {adjective} {noun}!",
    'My friend called the {noun} "{adjective}".',
]
FACTS = [
    "It came in {number} days.",
    "I have had the {noun} for {number} weeks.",
    "It was a gift.",
]


def synthetic_reviews(count: int, seed: int = 0) -> Iterator[dict[str, Any]]:
    choose = random.Random(seed)
    for _ in range(count):
        category, liked = choose.choice(list(PRODUCTS)), choose.random() < 0.5
        templates = choose.choices(_OPINIONS, k=choose.randint(2, 4)) + choose.sample(
            FACTS, choose.randint(0, 2)
        )
        choose.shuffle(templates)
        sentences = [
            template.format(
                noun=choose.choice(PRODUCTS[category]),
                adjective=choose.choice(ADJECTIVES[liked]),
                number=choose.randint(2, 40),
            )
            for template in templates
        ]
        text = " ".join([*sentences, choose.choice(_VERDICTS[liked])])
        yield {"text": text, "label": category, "rating": choose.randint(1, 2) + 3 * liked}
