import json

import pytest

from tests.support import HOSTILE, result_of, run, write_jsonl
from textnets.corpus.synthetic import synthetic_reviews

LABELS = ["<img src=x onerror=window.hacked=1>", "$\\frac$"]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    rows = (
        {"text": HOSTILE + r["text"], "label": LABELS[r["rating"] > 3]}
        for r in synthetic_reviews(200)
    )
    return write_jsonl(tmp_path_factory.mktemp("raw") / "hostile.jsonl", rows)


@pytest.mark.integration
def test_the_report_works_offline_and_keeps_text_as_text(language_model, hostile, page, tmp_path):
    concepts = "--concept=label", "--concept=regex:café"
    result = result_of(
        "probe", "lm", "--data", hostile, *concepts, "--site=hidden", "--out", tmp_path
    )
    page.goto(f"file://{result['report']}")
    assert result["concepts"][0]["verdict"] in page.inner_text("#verdicts")
    assert page.locator(".passage p").first.text_content().startswith(HOSTILE)
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    colours = "[...document.querySelectorAll('[data-v]')].map(piece => piece.style.background)"
    before = page.evaluate(colours)
    page.locator("select").first.select_option(index=1)
    assert len(set(before)) > 5 and page.evaluate(colours) != before
    second = page.evaluate(colours)
    page.goto("about:blank")
    page.go_back()
    is_second = page.locator("select").first.evaluate("select => select.selectedIndex") == 1
    assert page.evaluate(colours) == (second if is_second else before)
    assert "".join(page.locator(".true").all_text_contents()) == "café" * 4


def test_a_rejected_unit_gets_no_caption_and_no_advice_to_clamp_it(language_model, tmp_path):
    rows = (
        {"text": r["text"], "label": "ab"[at % 2]}
        for at, r in enumerate(synthetic_reviews(500, seed=9))
    )
    data = write_jsonl(tmp_path / "coins.jsonl", rows)
    outcome = run("probe", "lm", "--data", data, "--concept=label", "--out", tmp_path / "out")
    assert "not found" in outcome.out and "--clamp" not in outcome.out
    report = (tmp_path / "out/report.html").read_text()
    assert (
        "No examples are coloured" in report and " means " not in report and "Held at" not in report
    )


def test_the_atlas_can_be_searched_sorted_and_followed(dictionary, hostile, page, tmp_path):
    result = result_of("probe", "units", "--data", hostile, "--out", tmp_path)
    units = json.loads((tmp_path / "atlas.json").read_text())["units"]
    page.goto(f"file://{result['report']}")
    assert page.locator("#units tr").count() == len(units) == 128

    page.click("th[data-key=peak]")
    strongest = max(units, key=lambda unit: unit["peak"])
    page.locator("#units tr").first.click()
    page.wait_for_selector(f"#row-{strongest['unit']}[aria-current]")
    assert page.locator("#detail mark").first.text_content() == strongest["strongest"][0]["peak"]
    assert page.locator("#histogram div").count() == 20 and "Promotes" in page.inner_text("#detail")
    page.locator("#detail a").first.click()
    page.wait_for_selector(f"#row-{strongest['nearest'][0]['unit']}[aria-current]")

    page.fill("#search", "</script>")
    assert 0 < page.locator("#units tr").count() < 128
    page.locator("#units tr").first.click()
    page.wait_for_selector("#detail :text('</script>')")
