"""A classifier as a scikit-learn estimator: the one loop, in this process, with no registry."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from textnets import bundle
from textnets.config.recipes import flatten
from textnets.config.spaces import Space
from textnets.corpus.inputs import listed_inputs, plan_reading
from textnets.corpus.learned import LEARNED_FILE
from textnets.corpus.preparing import Preparation, corpus_here
from textnets.corpus.splitting import BY_HASH
from textnets.errors import UserError
from textnets.io.readers.in_memory import columns_of, is_table
from textnets.io.readers.options import ColumnNames, ReadOptions
from textnets.io.storage import Location, PathLike
from textnets.io.tables import Texts, text_column_of, texts_of
from textnets.io.temporary import temporary_folder
from textnets.models.settings import BUDGET_KEYS
from textnets.models.tasks import LABEL
from textnets.registry.opening import open_source
from textnets.runs.this_process import model_trained_here
from textnets.stages.transfer import export

# The thesis gives its SVM one pass, which leaves it far from converged on a few hundred rows.
LEAST_ROWS_SEEN, MOST_PASSES = 3000, 10


class TextClassifier(ClassifierMixin, BaseEstimator):
    """`encoder` is `features.encoder`, and `settings` override the recipe by dotted keys.

    `X` holds texts: a list, an array, a series, or a table with a text column. `y` holds a label
    for each, or is a table of 0 and 1 with a column for each label. After `fit`, `model_` is what
    `textnets.load` would give.
    """

    def __init__(
        self,
        recipe: PathLike = "token-densenet",
        *,
        encoder: str | None = None,
        settings: Mapping[str, Any] | None = None,
        text_column: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.recipe, self.encoder, self.settings = recipe, encoder, settings
        self.text_column, self.random_state = text_column, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.classifier_tags.multi_label = True
        return tags

    def _read_labels(self, y: Any) -> tuple[list[str], list[Any]]:
        """Sets `classes_`. Returns their names, and each text's label or labels by number."""
        try:
            values = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
            are_flags = values.ndim == 2 and values.shape[1] > 1
            if are_flags and not np.isin(values, (0, 1)).all():
                raise ValueError("its cells are not all 0 or 1")
            if not are_flags:
                # Among strings, NumPy would turn a NaN into the word.
                if any(x is None or x != x for x in np.asarray(y, object).ravel()):
                    raise ValueError("a label is missing")
                self.classes_, numbers = np.unique(column_or_1d(values), return_inverse=True)
                return list(map(str, self.classes_)), list(map(str, numbers))
        except (ValueError, TypeError) as error:
            raise UserError(
                f"Cannot read y ({error}). Give each text one label, all of one type, or give a "
                "table of 0 and 1 such as MultiLabelBinarizer makes."
            ) from None
        numbers = np.arange(values.shape[1])
        # scikit-learn's scorers would take the classes 0 and 1 for one binary label.
        self.classes_ = np.array([[0, 1], [0, 1]]) if len(numbers) == 2 else numbers
        names = getattr(y, "column_names", getattr(y, "columns", numbers))
        return list(map(str, names)), [list(map(str, np.flatnonzero(row))) for row in values]

    def _seed(self) -> int:
        """As in scikit-learn, None draws from NumPy's global generator."""
        try:
            generator = check_random_state(state := self.random_state)
        except ValueError:
            raise UserError(
                f"random_state cannot be {self.random_state!r}. Give a whole number from 0 to "
                "2**32 - 1, a NumPy RandomState or None."
            ) from None
        return int(state) if isinstance(state, Integral) else int(generator.randint(2**31))

    def fit(self, X: Texts, y: Any) -> "TextClassifier":
        texts, (names, labels) = texts_of(X, self.text_column), self._read_labels(y)
        if len(texts) != len(labels) or len(names) < 2:
            raise UserError(
                f"There are {len(texts)} texts, {len(labels)} labels and {len(names)} class(es). "
                "Give a label for each text, of at least two classes."
            )
        options = ReadOptions("text", "label", multi_label=isinstance(labels[0], list))
        (reading,) = plan_reading(listed_inputs({"text": texts, "label": labels}), options)
        overrides = {"train.seed": (seed := self._seed())} | flatten(self.settings or {})
        overrides |= {"features.encoder": self.encoder} if self.encoder else {}
        space = Space.of_recipe(self.recipe, overrides)
        if (kind := space.settings().kind).task is not LABEL:
            raise UserError(f"{kind.name} is no classifier. Use token-densenet.")
        if kind.estimator and not space.written & set(BUDGET_KEYS):
            passes = min(math.ceil(LEAST_ROWS_SEEN / len(texts)), MOST_PASSES)
            space = space.with_values({"train.epochs": passes})
        with temporary_folder() as folder:
            scratch = Location.of(folder)
            job = Preparation(scratch / "c", 0, seed, False, 0, options.multi_label)
            corpus = corpus_here([(BY_HASH, reading)], job)
            model = model_trained_here(space, corpus, scratch, open_source)
        self._columns = list(map(int, model.labels))  # a class may have had no training row
        model.labels = [names[number] for number in self._columns]
        assert model.provenance.corpus
        name = self.text_column or (text_column_of(columns_of(X)) if is_table(X) else None)
        columns = (ColumnNames((name,)),) if name else ()
        origin = replace(model.provenance.corpus, location="texts in memory", columns=columns)
        model.provenance = replace(model.provenance, corpus=origin)
        self.model_ = model
        return self

    def predict_proba(self, X: Texts) -> np.ndarray:
        """(texts, classes), in the order of `classes_`."""
        check_is_fitted(self, "model_")
        known = self.model_.probabilities(X, text_column=self.text_column)
        whole = np.zeros((len(known), len(self.classes_)))
        whole[:, self._columns] = known
        return whole

    def predict(self, X: Texts) -> np.ndarray:
        check_is_fitted(self, "model_")
        if not self.model_.multi_label:
            return self.classes_[self.predict_proba(X).argmax(1)]
        rows = self.model_.predict(X, text_column=self.text_column)
        whole = np.zeros((len(rows), len(self.classes_)), int)
        for flags, row in zip(whole, rows, strict=True):
            flags[self._columns] = np.isin(self.model_.labels, row["prediction"])
        return whole

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """For `textnets.load` and `textnets models register`. Its labels are strings."""
        check_is_fitted(self, "model_")
        export(self.model_, folder, overwrite)

    # joblib sends estimators between processes, and a model's files are smaller than its objects.
    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "model_" in state:
            state["model_"] = bundle.learned_file(self.model_) | bundle.to_files(self.model_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            self.model_ = bundle.from_files(state["model_"].__getitem__, "The estimator's model")
            self.model_.read_learned = partial(bytes, state["model_"].get(LEARNED_FILE, b""))
