"""With the smallest sentence encoder. Teaching its judge is slow, so the tests share one."""

import numpy as np
import pandas as pd
import pytest

import textnets
from tests.models.huggingface.test_models import ENCODER, downloaded
from tests.stages.test_themes import FAULTS, complaints
from textnets.io.storage import storage_root
from textnets.models.themes.judge import COMPLAINT, PRAISE
from textnets.runs.pruning import survey
from textnets.stages import encoding
from textnets.stages.encoding import CachingEncoder
from textnets.theming.teaching import examples

pytestmark = pytest.mark.integration
UNSEEN = {
    "The kettle gave out after ten days.": COMPLAINT,
    "Our taxi was filthy.": COMPLAINT,
    "The brakes do not stop the bike.": COMPLAINT,
    "The kettle has not given me any problems.": PRAISE,
    "This tent never disappoints.": PRAISE,
    "I keep the kettle next to the stove.": None,
}


@pytest.fixture(scope="module")
def encoder():
    return CachingEncoder(downloaded(ENCODER), storage_root(None))


def test_the_judge_reads_new_clauses_and_leaves_its_encoder_alone(encoder, monkeypatch):
    clauses = list(UNSEEN)
    assert not {x.rstrip(".") for x in clauses} & {x.rstrip(".") for x in examples()[0]}
    before, judge = encoder.model.encode(clauses), encoder.judge()
    odds = encoder.log_odds(judge, clauses)
    for kind in (COMPLAINT, PRAISE):  # A corpus's ratings decide where the line is drawn.
        is_own = np.array(list(UNSEEN.values())) == kind
        assert odds[is_own, kind].min() > odds[~is_own, kind].max() + 1
    assert np.array_equal(encoder.model.encode(clauses), before)
    alone = [judge.log_odds(encoder.model.network, [clause])[0] for clause in clauses]
    np.testing.assert_allclose(alone, odds, atol=1e-3)

    monkeypatch.delattr(encoding, "teach_judge")
    assert CachingEncoder(encoder.model, encoder.storage).judge().fingerprint == judge.fingerprint
    caches = (item for item in survey(encoder.storage, False) if item.kind == "encodings")
    assert {item.kept_because for item in caches} == {"it may be in use"}


def test_registered_themes_find_just_the_planted_complaints(encoder, tmp_path):
    result = textnets.themes(encoder.model, FAULTS / "plain.csv", tmp_path, name="judged")
    assert [round(600 * theme["share"]) for theme in complaints(result)] == [65, 66, 52]
    model, new = textnets.load(result["model"]), pd.read_csv(FAULTS / "new_unrated.csv")
    assert model.network.reader.judging.judge.fingerprint == encoder.judge().fingerprint
    said = dict(zip(new["id"], model.predict(new), strict=True))
    assert [
        [at for at, row in said.items() if theme["name"] in row["prediction"]]
        for theme in complaints(result)
    ] == [[4, 6, 7, 14, 21, 26, 29], [16, 17, 19, 23, 25, 27], [9, 14, 19, 20, 22, 28]]
    denials = ["The lid never leaks.", "There is no plastic smell at all."]
    assert [row["prediction"] for row in model.predict(denials)] == [[], []]


def test_a_judge_that_cannot_read_the_language_is_not_used(encoder, tmp_path):
    file = FAULTS / "function_words.csv"
    result = textnets.themes(encoder.model, file, tmp_path, name="unjudged")
    assert textnets.load(result["model"]).network.reader.judging is None
    assert any("undicht" in theme["name"] for theme in complaints(result))
