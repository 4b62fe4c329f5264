import shutil

import pytest

from tests.support import result_of, write_jsonl
from textnets.corpus.synthetic import synthetic_reviews

HOSTILE = "<script>window.hacked=1</script> café 👩‍👩‍👧 שלום </p>"


def test_the_report_works_offline_and_keeps_text_as_text(language_model, tmp_path):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    labels = ["<img src=x onerror=window.hacked=1>", "$\\frac$"]
    rows = (
        {"text": HOSTILE + r["text"], "label": labels[r["rating"] > 3]}
        for r in synthetic_reviews(200)
    )
    data = write_jsonl(tmp_path / "hostile.jsonl", rows)
    result = result_of(
        "probe", "lm", "--data", data, "--concept", "label", "--out", tmp_path / "out"
    )

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, requested, errors = browser.new_context(offline=True).new_page(), [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(f"file://{result['report']}")
        assert result["concepts"][0]["verdict"] in page.inner_text("#verdicts")
        assert page.locator(".passage p").first.text_content().startswith(HOSTILE)
        assert page.evaluate("window.hacked") is None
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
        colours = "[...document.querySelectorAll('[data-v]')].map(piece => piece.style.background)"
        before = page.evaluate(colours)
        page.select_option("select", index=1)
        assert len(set(before)) > 5 and page.evaluate(colours) != before
    assert not errors
    assert [url for url in requested if not url.startswith("data:")] == [
        f"file://{result['report']}"
    ]
