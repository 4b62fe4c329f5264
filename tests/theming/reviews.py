"""Made-up reviews of a kettle, with complaints whose costs in stars are known."""

import random

COSTS = {"leak": 2.0, "refund": 1.2, "rust": 2.0}
_COMPLAINTS = {
    "leak": (("lid", "spout", "base"), ("leaks badly", "leaks at night", "leaks hot water")),
    "refund": (("shop", "seller"), ("refused my refund", "ignored my refund")),
    "rust": (("coil", "filter"), ("is full of rust", "shows brown rust")),
}
_THINGS = ("cord", "box", "manual", "plug", "handle", "label", "switch", "parcel", "leaflet")
_FACTS = ("is grey", "came on day", "weighs", "has size", "fits shelf", "matches cup", "lists step")


def kettle_reviews(count, seed=0, kinds=("leak", "refund")):
    choose, reviews = random.Random(seed), []
    for _ in range(count):
        sentences = [
            f"The {choose.choice(_THINGS)} {choose.choice(_FACTS)} {choose.randrange(999)}."
            for _ in range(choose.randint(2, 4))
        ]
        own = [kind for kind in kinds if choose.random() < 0.13]
        sentences += ["The {} {}.".format(*map(choose.choice, _COMPLAINTS[kind])) for kind in own]
        choose.shuffle(sentences)
        rating = choose.choice((4, 5)) - sum(COSTS[kind] for kind in own)
        reviews.append({"text": " ".join(sentences), "rating": round(rating, 1)})
    return reviews
