"""The report, in headless Chromium."""

import shutil

import pytest
from benchmarked import TEST, benchmarked, write_results
from miniatures import write_photos
from needs import lacking
from playwright import sync_api as playwright

from cutline.report.gallery import Card, Collection, Shown
from cutline.report.page import render_page

MARKUP = '</script><img src=x onerror="document.title=1"><b>{{ 7*7 }}</b>'
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
    if not found:
        lacking("Chromium")
    return playwright.sync_playwright, found


@pytest.fixture
def view(browser, cli, tmp_path):
    """Write a report and open it. It may neither fail nor fetch anything."""
    start, executable = browser
    file, started, troubles = tmp_path / "report.html", [], []

    def open_report(*arguments, html=None):
        if html:
            file.write_text(html)
        else:
            outcome = cli("report", *arguments, "--output", file)
            assert outcome.status == 0, outcome.err
        # Playwright's event loop must not be running while Prefect's is.
        started.append(start().start())
        page = started[0].chromium.launch(executable_path=executable, args=FLAGS).new_page()
        page.set_default_timeout(300_000)
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: troubles.append(message.text))
        page.on(
            "request", lambda r: r.url.startswith(("data:", file.as_uri())) or troubles.append(r)
        )
        page.goto(file.as_uri())
        return page

    yield open_report
    for driver in started:
        driver.stop()
    assert not troubles


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_a_benchmarks_report_has_its_table_plots_and_a_gallery_to_search_and_sort(view):
    page = view("toy", "--workspace", benchmarked().home)
    assert texts(page, ".board h2") == ["toy on test", "toy on test/first-3"]
    assert "theirs imported" in texts(page, "tbody th") and "1 not scored" in texts(
        page, "td small"
    )
    assert texts(page, "figcaption") == ["CIDEr by retrieval.memory_size", "Quality against speed"]
    assert texts(page, ".name") == TEST
    assert page.evaluate("[...document.images].filter((image) => image.naturalWidth).length") == 6
    assert {"Evidence", "References (3)"} == set(texts(page, "summary"))

    page.select_option("#captioner", "retrieval")
    for order, word in (
        ("Highest score first", "CIDEr"),
        ("Most confident first", "confidence"),
        ("Most disagreement first", "disagreement"),
    ):
        page.select_option("#order", label=order)
        values = [float(t.split(word)[1].split()[0]) for t in texts(page, ".by") if word in t]
        assert len(values) == 6 and values == sorted(values, reverse=True)
    page.select_option("#captioner", "theirs")
    page.fill("#search", "SLEEPS horse")
    assert texts(page, ".name") == [TEST[2]] and texts(page, "#count") == ["1 of 6 photos"]


def test_an_archive_needs_no_references_and_file_names_stay_text(view, echo, tmp_path):
    photos = write_photos(tmp_path / "photos", 4)
    name = '<img src=x onerror="document.title=1">&amp;.jpg'
    (photos / "photo-000.jpg").rename(photos / name)
    echo(photos)
    shutil.copy(photos / "photo-002.jpg", photos / "photo-001.jpg")
    page = view("--photos", "3")
    assert page.locator(".board").count() == 0 and page.title() == "Cutline report"
    assert f"photos/{name}" in texts(page, ".name") and len(texts(page, ".caption")) == 4
    assert sorted(texts(page, ".blank")) == ["No thumbnail", "The file is gone or has changed"]


def test_captions_and_names_stay_text(view, cli, tmp_path):
    file = write_results(tmp_path / "r.json", {"a.jpg": MARKUP, "b.jpg": "A cat."})
    options = ("--name", MARKUP, "--dataset", MARKUP, "--metrics", "bleu_1", "--format", "json")
    page = view(cli("score", file, "--references", file, *options).json()["run_id"])
    assert [texts(page, where)[0] for where in (".text", "h2", "article li")] == [MARKUP] * 3
    assert page.locator("img, b").count() == 0 and page.title() == "Cutline report"


def test_a_large_run_is_searched_whole_and_drawn_a_page_at_a_time(view):
    cards = [
        Card(f"{at}.jpg", captions={"c": Shown(f"Caf\xe9 number {at}.", at / 30_000, None, None)})
        for at in range(30_000)
    ]
    page = view(html=render_page([], [Collection("Archive", "CIDEr", cards, 30_000)], {}, {}))
    page.click("#more")
    assert page.locator("article").count() == 80
    page.fill("#search", "cafe 29999.")
    assert texts(page, ".name") == ["29999.jpg"] and page.is_hidden("#more")


def test_an_empty_workspace_or_a_wrong_file_is_explained(cli, tmp_path):
    assert "cutline caption" in cli("report", "--output", tmp_path / "r.html").err
    assert "no HTML file" in cli("report", "--output", tmp_path / "captions.json").err
