"""Registered themes: each is a kind of clause with a tone."""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors.numpy

from textnets.errors import UserError
from textnets.formats import upgrade_themes
from textnets.models.answers import require_answerable
from textnets.models.kinds import Kind
from textnets.models.network import WEIGHTS, Network
from textnets.models.tasks import Metric, Task
from textnets.models.themes.encoder import Encoder, encoder_of
from textnets.models.themes.judge import Judge
from textnets.models.themes.judging import Judging, PhraseJudge
from textnets.models.themes.phrases import Vocabulary
from textnets.models.themes.products import Products
from textnets.models.themes.reader import Clauses, Folds, Read, Reader, Space
from textnets.records import Json

DESCRIPTION = "themes.json"
TEXTS_AT_ONCE = 1024
NEVER_SURE = 2  # No similarity is that high.
_READER_ARRAYS = ("screen_weights", "plain_tones", "phrase_weights", "vector_weights")
_JUDGE = "judge."  # begins the names of its weights
# By each theme's place in the list: the text's most typical clause, and its similarity.
Evidence = dict[int, tuple[str, float]]


@dataclass(frozen=True)
class ThemesSettings:
    kind: Literal["themes"] = "themes"
    source: str | None = None  # the model that encodes clauses
    by: str = "rating"
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Rule:
    """A clause fits if its tone is strong enough, and it is near one of the centres. Unless it is
    very near, it must also have one of the key words."""

    centres: np.ndarray
    least_tone: float  # times the theme's sign
    least_similarity: float
    is_users: bool = False  # The user gave examples of it.
    key_words: Sequence[str] = ()
    sure_similarity: float = 0  # from which a clause needs no key word


@dataclass(frozen=True, eq=False)
class Definition:
    numbers: list[int]  # its own, and then those of the themes that were merged into it
    name: str
    outcome: int
    sign: int  # of its clauses' tone
    rules: list[Rule]  # one for each number
    is_sound: bool = True  # It is coherent, and recurs in the held-out texts.
    restates_rating: bool = False
    is_applied: bool = False  # `predict` reports it.
    # A dropped theme keeps its clauses, or else they would go to its neighbours or pass for new.
    is_dropped: bool = False
    measured: Json = field(default_factory=dict)  # its effects, for texts without ratings

    @property
    def is_users(self) -> bool:
        return any(rule.is_users for rule in self.rules)


class Members(NamedTuple):
    """The clauses that have one theme, the most typical first."""

    clauses: np.ndarray
    vectors: np.ndarray
    similarities: np.ndarray
    tones: np.ndarray  # times the theme's sign


def _similarities(rules: Sequence[Rule], read: Read, tones: np.ndarray) -> np.ndarray:
    """(rules, clauses), and 0 where a clause does not fit. Of the rules that were found, a clause
    can fit only the nearest."""
    found = np.array([(read.vectors @ rule.centres.T).max(1) for rule in rules])
    nearest = np.where([[rule.is_users] for rule in rules], -1, found).argmax(0)
    for at, (rule, own) in enumerate(zip(rules, found, strict=True)):
        fits = (own >= rule.least_similarity) & (tones >= rule.least_tone)
        fits &= rule.is_users | ((nearest == at) & read.is_marked)
        unsure = np.flatnonzero(fits & (own < rule.sure_similarity))
        fits[unsure] = [not words.isdisjoint(rule.key_words) for words in read.words[unsure]]
        own *= fits
    return found


def members_of(themes: Sequence[Definition], read: Read) -> list[Members]:
    found = {}
    for outcome, sign in {(theme.outcome, theme.sign) for theme in themes}:
        places = [at for at, own in enumerate(themes) if (own.outcome, own.sign) == (outcome, sign)]
        rules = [rule for at in places for rule in themes[at].rules]
        is_toned = sign * read.tones[:, outcome] >= min(x.least_tone for x in rules)
        toned = read.where(is_toned & ~read.is_supposed)
        tones = sign * toned.tones[:, outcome]
        ends = np.cumsum([len(themes[at].rules) for at in places])[:-1]
        each = np.split(_similarities(rules, toned, tones), ends)
        for at, similarities in zip(places, (own.max(0) for own in each), strict=True):
            kept = np.argsort(-similarities, kind="stable")[: np.count_nonzero(similarities)]
            columns = toned.clauses, toned.vectors, similarities, tones
            found[at] = Members(*(column[kept] for column in columns))
    return [found[at] for at in range(len(themes))]


def evidence_of(clauses: Clauses, members: Sequence[Members]) -> list[Evidence]:
    """Returns one for each text."""
    found: list[Evidence] = [{} for _ in clauses.keys]
    for place, own in enumerate(members):
        for at, similarity in zip(own.clauses, own.similarities.tolist(), strict=True):
            found[clauses.owners[at]].setdefault(place, (clauses.texts[at], round(similarity, 4)))
    return found


class ThemeFinder(Network):
    """It runs in NumPy, so only its encoder gains from a GPU."""

    def __init__(self, reader: Reader, labels: list[str], themes: list[Definition]) -> None:
        super().__init__()
        self.reader, self.themes = reader, themes
        self.labels = labels  # one for each outcome, or none if that is the rating

    def read(self, clauses: Clauses, encoder: Encoder | None) -> Read:
        """The user's own themes may have words whose tone was never learned."""
        has_users = any(theme.is_users and not theme.is_dropped for theme in self.themes)
        return self.reader.read(clauses, encoder, skips=not has_users)

    def find(self, texts: Sequence[str], encoder: Encoder | None) -> list[Evidence]:
        found = []
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            clauses = Clauses.of(texts[start : start + TEXTS_AT_ONCE])
            found += evidence_of(clauses, members_of(self.themes, self.read(clauses, encoder)))
        return found

    def files(self) -> dict[str, bytes]:
        reader = self.reader
        arrays = {name: getattr(reader, name) for name in _READER_ARRAYS}
        arrays |= {"idf": reader.vocabulary.idf} | vars(reader.folds) | vars(reader.space)
        themes = list(map(asdict, self.themes))
        for at, rule in enumerate(rule for theme in themes for rule in theme["rules"]):
            arrays[f"centres.{at}"] = rule.pop("centres")
        described: Json = {
            "labels": self.labels,
            "themes": themes,
            "phrases": reader.vocabulary.phrases,
            "products": reader.products.nouns,
            "judging": None,
        }
        if judging := reader.judging:
            arrays |= {_JUDGE + name: x for name, x in judging.judge.weights.items()}
            described["judging"] = {k: x for k, x in vars(judging).items() if k != "judge"}
        return {
            WEIGHTS: safetensors.numpy.save(
                {k: np.ascontiguousarray(x) for k, x in arrays.items()}
            ),
            DESCRIPTION: json.dumps(described).encode(),
        }

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "ThemeFinder":
        arrays = safetensors.numpy.load(files[WEIGHTS])
        described = upgrade_themes(json.loads(files[DESCRIPTION]))
        vocabulary = Vocabulary(described["phrases"], arrays["idf"])
        weights = {k.removeprefix(_JUDGE): x for k, x in arrays.items() if k.startswith(_JUDGE)}
        judge = PhraseJudge(vocabulary, weights) if "phrases" in weights else Judge(weights)
        reader = Reader(
            vocabulary,
            Folds(arrays["keys"], arrays["numbers"]),
            Space(arrays["words"], arrays["encoder_mean"]),
            **{name: arrays[name] for name in _READER_ARRAYS},
            products=Products(described["products"]),
            judging=described["judging"] and Judging(judge, **described["judging"]),
        )
        centres = (arrays[f"centres.{at}"] for at in itertools.count())
        themes = [
            Definition(**theme | {"rules": [Rule(next(centres), **x) for x in theme["rules"]]})
            for theme in described["themes"]
        ]
        return cls(reader, described["labels"], themes)


def _themes_of_texts(
    model: Any, texts: list[str], top_k: int, min_score: float, explain: bool
) -> list[Json]:
    """A score is a clause's similarity to its theme. The clauses are the explanation."""
    require_answerable(top_k, min_score)
    finder, rows = model.network, []
    for found in finder.find(texts, encoder_of(model)):
        given = {
            finder.themes[place].name: evidence
            for place, evidence in found.items()
            if finder.themes[place].is_applied and evidence[1] >= min_score
        }
        rows.append(
            {
                "prediction": list(given),
                "score": [score for _, score in given.values()],
                "clauses": [clause for clause, _ in given.values()],
            }
        )
    return rows


def _refuse_to_build(*_arguments: object) -> Network:
    raise UserError("Themes are not trained. Find them with `textnets themes`.")


CONFIRMED = Metric("confirmed_themes", higher_is_better=True)
THEMES = Task(
    name="set of themes",
    unit="rows",
    metrics={CONFIRMED: lambda themes: sum(theme.is_applied for theme in themes)},
    predict=_themes_of_texts,
    limit="knows no themes but its own",
)
KINDS = [
    Kind(
        "themes",
        ThemesSettings,
        build=_refuse_to_build,
        task=THEMES,
        reads=(),
        trainable=False,
        from_files=ThemeFinder.from_files,
        requires=("sentencex",),
    )
]
