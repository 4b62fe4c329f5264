"""Every kind of page in a browser, on a phone and on a desktop."""

import json
import re

import pytest

import textnets
from tests.support import fits_both_widths, tagged_texts, trained_here, write_jsonl
from textnets.corpus.synthetic import synthetic_reviews


def test_a_comparison_names_the_better_model_and_leads_to_mistakes(
    corpus, classifier, page, tmp_path
):
    weak = trained_here("svm", corpus, {"features.max_features": 12})[0]
    result = textnets.evaluate([weak, "topics/1"], corpus, out=tmp_path)
    page.goto(f"file://{result['page']}")
    assert "models:/topics/1 is the better model" in page.inner_text("#difference")
    assert page.locator(".targets").last.locator("td:first-child").all_inner_texts()[1:] == [
        "95%",
        "97%",
        "99%",
    ]
    for cell in (page.locator(".confusion a").first, page.locator(".pairs a").first):
        cell.click()
        assert page.locator("#mistakes-1 tbody tr:visible").count() == int(cell.inner_text())
    page.fill("[data-filters=disagreements]", "hose")
    shown = page.locator("#disagreements tbody tr:visible").all_inner_texts()
    assert shown and all("hose" in row for row in shown) and fits_both_widths(page)


def test_a_long_mistake_can_be_read_whole_and_as_it_was_meant(classifier, page, tmp_path):
    text = "The &#34;hose&#34; &lt;b&gt;" + "x" * 150 + " is long." * 60 + " The end."
    rows = [
        *synthetic_reviews(30, seed=5),
        {"text": text, "label": "A_Label_Of_Very_Many_Words_Indeed"},
    ]
    result = textnets.evaluate(
        "topics/1", write_jsonl(tmp_path / "a.jsonl", rows), out=tmp_path / "out"
    )
    page.goto(f"file://{result['page']}")
    cell = page.locator(".mistakes td.text:has(details)")
    assert cell.inner_text().startswith('The "hose" <b>') and "The end." not in cell.inner_text()
    cell.locator("summary").click()
    assert cell.inner_text().endswith("The end.") and fits_both_widths(page)
    assert page.locator(".mistakes:not(.stacked)").count() == 1  # on the wide screen


def test_an_evaluation_of_label_sets(page, tmp_path):
    corpus = textnets.prepare(tagged_texts(600), tmp_path / "c", multi_label=True)["corpus"]
    result = textnets.evaluate(trained_here("svm", corpus, {})[0], corpus, out=tmp_path / "out")
    page.goto(f"file://{result['page']}")
    assert fits_both_widths(page)


@pytest.mark.parametrize("concept", ["sentiment", "label"], ids=["found", "rejected"])
def test_a_probes_report(concept, language_model, page, tmp_path):
    rows = (row | {"label": "ab"[at % 2]} for at, row in enumerate(synthetic_reviews(500, seed=9)))
    result = textnets.probe(
        "lm/1", write_jsonl(tmp_path / "a.jsonl", rows), tmp_path, concepts=concept
    )
    page.goto(f"file://{result['report']}")
    answers, headline = page.locator(".answers li").all_inner_texts(), page.inner_text("#verdicts")
    assert ("No." in answers[0]) == (concept == "label") == ("than luck would" in headline)
    assert re.split("Yes. |No. ", answers[-1])[1] in headline
    assert page.inner_text("body").count("0 is chance") == 1
    assert bool(page.locator("[data-v]").count()) == (concept == "sentiment") and fits_both_widths(
        page
    )


def test_the_atlas(dictionary, corpus, page, tmp_path):
    page.goto(f"file://{textnets.probe('units/1', corpus, tmp_path, max_documents=300)['report']}")
    units = json.loads((tmp_path / "atlas.json").read_text())["units"]
    named = [unit for unit in units if unit["name_scores"]]
    assert len(named) > 20 and all(unit["name_scores"]["precision"] > 0.15 for unit in named)
    for unit in named:
        strongest, others = ([c["value"] for c in unit[x]] for x in ("strongest", "name_examples"))
        assert max(others, default=0) <= min(strongest)
        shown = unit["strongest"] + unit["name_examples"]
        marked = [(c["before"] + c["peak"]).lower().replace(" ", "␣") for c in shown]
        assert all(any(x.endswith(part.lstrip("…")) for x in marked) for part in unit["name"])
    presses = 0
    while not page.evaluate("document.getElementById('detail').contains(document.activeElement)"):
        page.keyboard.press("Tab")
        assert (presses := presses + 1) < 14
    for key in ("Escape", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    page.wait_for_selector("#units tr:nth-child(2)[aria-current]")
    page.click("th[data-key=fit]")
    fits = [float(x or 0) for x in page.locator("#units td:nth-child(3)").all_inner_texts()]
    assert fits == sorted(fits, reverse=True)
    page.locator("#units tr").nth(1).click()
    page.wait_for_selector("#detail h2:focus")
    page.locator("#units tr").nth(2).click()
    page.go_back()
    page.wait_for_selector("#units tr:nth-child(2)[aria-current]")
    assert fits_both_widths(page)
    page.fill("#search", "9999")
    assert "There is no unit 9999" in page.inner_text("#count")
