import string
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn import metrics

from tests.support import untrained
from textnets.bundle import probeable_of
from textnets.io.rows import Row
from textnets.models.lstm.units import clamp_values
from textnets.probing.concepts import Target, concepts_named
from textnets.probing.directions import Steering
from textnets.probing.documents import Document
from textnets.probing.rows import Extractor, ProbeRows
from textnets.probing.scoring import Scorer
from textnets.probing.search import Problem
from textnets.probing.study import Study
from textnets.probing.verdict import investigate
from textnets.records import to_json


def finding_for(x, y, seed=0, untrained=None, **other_sites):
    target = Target(
        "t",
        ("no", "yes"),
        ProbeRows(np.arange(len(y)), np.resize([0, 0, 0, 1, 2, 2], len(y)), np.arange(len(y))),
        y,
    )
    noise = np.random.default_rng(99).normal(size=x.shape)
    ngrams = Problem.of(scipy.sparse.csr_matrix(noise[:, :2]), target).fit()
    return to_json(
        investigate(
            target,
            {"f": x} | other_sites,
            {"f": noise if untrained is None else untrained},
            ngrams,
            seed,
        )
    )


def noise_and_coins(rows, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, 64)), random.integers(2, size=rows)


def study_planted(flip=False, concepts=("sentiment",)):
    """Unit 11 remembers whether it has read "+" or "-", and makes the model write the same."""
    model, unit, units = untrained(), 11, 16
    network = model.network
    with torch.no_grad():
        network.embedding[:, 0] = 0
        network.embedding[ord("+"), 0], network.embedding[ord("-"), 0] = 1, -1
        network.w_x.weight[0], network.w_h.weight[unit] = 0, 0
        network.w_x.weight[:, unit::units], network.w_h.weight[:, unit::units] = 0, 0
        network.bias[unit : 3 * units : units] = 10
        network.w_x.weight[0, 3 * units + unit] = 5
        network.output.bias[[ord("+"), ord("-")]] = 3
        network.output.weight[ord("+"), unit], network.output.weight[ord("-"), unit] = 4, -4
        # Unit 5 is on at a digit, and keeps nothing.
        network.embedding[:, 1], network.embedding[list(b"0123"), 1] = -1, 1
        network.w_x.weight[1], network.w_h.weight[5] = 0, 0
        network.w_x.weight[:, 5::units], network.w_h.weight[:, 5::units] = 0, 0
        network.bias[5 : 3 * units : units] = torch.tensor([10, -10, 10])
        network.w_x.weight[1, 3 * units + 5] = 5
    random, documents = np.random.default_rng(0), []
    for at, liked in enumerate(random.integers(2, size=300)):
        text = "-+"[liked] + " " + "".join(random.choice(list(string.ascii_letters + "0123 "), 60))
        documents.append(
            Document.of(Row(text, None, 5 if liked != flip else 1), [0, 0, 0, 1, 2, 2][at % 6])
        )
    study = Study(probeable_of(model), documents, concepts_named(concepts), seed=0)
    study.receive(list(map(Extractor(study.model, study.sites), study.batches())))
    return study


def test_a_planted_unit_is_found_and_flips_with_the_labels():
    found, flipped = (
        to_json(s.finding(s.targets[0])[0]) for s in (study_planted(), study_planted(flip=True))
    )
    for finding, sign in ((found, 1), (flipped, -1)):
        assert (finding["verdict"], finding["units"][0], finding["best_unit"]["sign"]) == (
            "single unit",
            11,
            sign,
        )
        assert finding["best_unit"]["accuracy"] == 1
        assert abs(finding["best_unit"]["threshold"]) < 0.5
        assert finding["beats_untrained"] and finding["controls"]["steering"]["used"]
        assert finding["unit_curve"][0]["without_best"]["accuracy"] < 0.7


def test_a_concept_of_single_bytes():
    study = study_planted(concepts=[r"regex:\d"])
    finding = to_json(study.finding(study.targets[0])[0])
    assert finding["rows"]["unit"] == "bytes"
    assert finding["controls"]["ngrams"]["accuracy"] > 0.99
    assert finding["all_units"]["auroc"] > 0.95
    assert (finding["verdict"], finding["units"][0]) == ("single unit", 5)


def test_a_spread_concept_is_distributed():
    x, y = noise_and_coins(1500)
    assert finding_for(x + 0.4 * y[:, None], y)["verdict"] == "distributed"


@pytest.mark.parametrize("strength", [0.15, 5])
def test_what_the_untrained_model_has_as_well_is_not_learned(strength):
    (x, y), other = noise_and_coins(1500), noise_and_coins(1500, seed=1)[0]
    signal = strength * y[:, None]
    assert finding_for(x + signal, y, untrained=other + 1.2 * signal)["verdict"] == "not learned"


def test_seventy_eight_test_rows_cannot_rule_a_concept_out():
    assert finding_for(*noise_and_coins(234))["verdict"] == "too little data"


def test_an_effect_that_nobody_would_notice_is_no_use():
    model = SimpleNamespace(
        clamp_range=lambda texts: (np.zeros(4), np.ones(4)),
        sample=lambda *arguments: list(np.nan_to_num(arguments[-1])[:, 0]),
    )
    steering = Steering(model, [], np.array, seed=0)
    assert [steering.measure(0, 1, lambda x, k=k: k * x).used for k in (0.00005, 0.2)] == [
        False,
        True,
    ]


def test_three_units_are_few():
    x, _ = noise_and_coins(1500)
    finding = finding_for(x, (x[:, :3].sum(1) > 0).astype(int))
    assert (finding["verdict"], sorted(finding["units"][:3])) == ("few units", [0, 1, 2])


def test_coin_flips_are_not_found():
    verdicts = [finding_for(*noise_and_coins(420, seed), seed)["verdict"] for seed in range(20)]
    assert verdicts.count("not found") >= 19


def test_scores_are_scikit_learns_and_intervals_go_by_document():
    x, y = noise_and_coins(400)
    margins = (x[:, 0] + y).round(1) - 0.55
    scores = to_json(Scorer(y, np.arange(400), 0).with_intervals(margins))
    assert scores["auroc"] == pytest.approx(metrics.roc_auc_score(y, margins))
    assert scores["mcc"] == pytest.approx(metrics.matthews_corrcoef(y, margins > 0))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(y, margins > 0))
    tenfold = Scorer(y.repeat(10), np.arange(400).repeat(10), 0).with_intervals(margins.repeat(10))
    assert tenfold.auroc_interval == pytest.approx(scores["auroc_interval"])


def test_a_fit_that_memorises_is_cut_on_validation():
    random = np.random.default_rng(0)
    y = (random.random(1200) < 0.1).astype(int)
    x = np.column_stack([y + random.normal(0, 0.3, 1200), 5 * np.eye(1200)])
    problem = Problem.of(
        x,
        Target(
            "t", ("no", "yes"), ProbeRows(np.arange(1200), np.arange(1200) % 3, np.arange(1200)), y
        ),
    )
    assert metrics.matthews_corrcoef(problem.y[2], problem.fit(10).test_margins > 0) > 0.6


def test_a_saturated_cell_is_clamped_to_where_its_unit_moves():
    gate = np.linspace(0, 1, 101)[:, None]
    cells = np.hstack([5 + gate, 4 * gate - 2])
    low, high = clamp_values(cells, gate * np.tanh(cells))
    assert low == pytest.approx([0.01, -1.96], abs=1e-3)
    assert high == pytest.approx([5.99, 1.96], abs=1e-3)


def test_dealing_documents_to_batches_keeps_every_row_in_its_place():
    documents = [
        Document.of(Row(f"{at} a" * (1 + at * 7 % 5), "ab"[at % 2]), at % 3) for at in range(1100)
    ]
    study = Study(
        probeable_of(untrained()), documents, concepts_named([r"regex:\d", "label"]), seed=0
    )
    study.receive(list(map(Extractor(study.model, study.sites), study.batches())))
    assert len(study.batches()) == 2
    texts = [document.text for document in documents]
    whole = study.model.read(texts, study.position_rows.positions_by_document(1100))
    for part in ("of_documents", "of_positions"):
        for name, expected in getattr(whole, part).items():
            np.testing.assert_allclose(getattr(study.trained, part)[name], expected, atol=1e-5)


def test_the_best_unit_and_all_units_may_be_at_different_sites():
    x, y = noise_and_coins(3000)
    peaked = noise_and_coins(3000, seed=1)[0]
    peaked[:, 5] += 1.5 * y
    finding = finding_for(x + 0.5 * y[:, None], y, peaked=peaked)
    assert (finding["feature"], finding["units"][0], finding["all_units"]["site"]) == (
        "peaked",
        5,
        "f",
    )
    assert finding["verdict"] == "distributed" and finding["controls"]["permuted"]["sites"] == 2


def test_a_sparse_site_gives_its_unit_and_threshold():
    x, _ = noise_and_coins(3000)
    finding = finding_for(scipy.sparse.csr_matrix(x * (x > 1.5)), (x[:, 7] > 2).astype(int))
    assert (finding["verdict"], finding["units"][0]) == ("single unit", 7)
    assert finding["best_unit"]["threshold"] == pytest.approx(2, abs=0.05)


def test_all_units_are_never_weaker_than_one_that_a_wide_fit_would_blur():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(600, 1500)), random.integers(2, size=600)
    x[:, 3] = y + random.normal(0, 0.1, 600)
    finding = finding_for(x, y)
    assert finding["all_units"]["mcc"] == finding["best_unit"]["mcc"] == 1


def test_the_test_part_does_not_choose_the_number_of_units():
    x, _ = noise_and_coins(1500)
    y, is_test = (x[:, :3].sum(1) > 0).astype(int), np.arange(1500) % 6 >= 4
    expected = finding_for(x, y)["units_needed"]
    x[is_test, :3] = (2 * y[is_test, None] - 1) * 3  # there, any one of them would do
    assert finding_for(x, y)["units_needed"] == expected > 1


@pytest.mark.parametrize("signal", [0, 9])
def test_four_negative_test_texts_are_too_little_data(signal):
    x, _ = noise_and_coins(600)
    y = (np.arange(600) >= 12).astype(int)
    finding = finding_for(x + signal * y[:, None], y)
    assert (finding["verdict"], finding["test_texts"]) == ("too little data", [4, 196])
