"""A typed keyword and the vocabulary."""

import pytest
from browsing import PHONE, check_access, moves, says, tabs
from playwright.sync_api import expect
from reviewing import cards, send, visit

from cutline.formats.vocabularies.terms import Term
from cutline.keywords.completion import complete, remarks_on
from cutline.keywords.store import StoredVocabulary, folder_of
from cutline.keywords.vocabulary import Vocabulary
from cutline.review.app.server import serving

TERMS = [
    Term("<vehicles>"),
    Term("Automobiles", synonyms=("Cars", "Motor cars")),
    Term("Railroad cars", broader=("<vehicles>",)),
    Term("Carts & wagons"),
    Term("Cafés"),
]


@pytest.fixture(autouse=True)
def own(workspace):
    """The vocabulary that a collection's run names."""
    stored = StoredVocabulary("own", folder_of(workspace) / "own.parquet")
    stored.save(Vocabulary(TERMS, [0] * len(TERMS)))
    return stored


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("cars", ["Automobiles", "Railroad cars", "Carson City"]),
        ("CART", ["Carts & wagons"]),
        ("car rail", ["Railroad cars"]),
        ("cafe", ["Cafés"]),
        ("veh", []),
        ("%*(", []),
    ],
)
def test_words_are_completed_and_synonyms_lead_to_the_preferred_term(workspace, typed, wanted):
    found, _ = complete(typed, workspace, ["own"], ["Carson City", "railroad cars"])
    assert [one.term for one in found] == wanted


def test_a_keyword_outside_the_vocabulary_is_pointed_out(workspace, own):
    typed = ["automobiles", "Cafés--Idaho", "motor car", "Gran", "Gran"]
    assert remarks_on(typed, workspace, ["own"]) == [
        "“motor car” is not in the vocabulary own, which has “Automobiles”.",
        "“Gran” is not in the vocabulary own.",
    ]
    assert remarks_on(["Autogiros"], workspace, ["own", "tgm"]) == []
    own.path.write_bytes(b"damaged")
    assert remarks_on(typed, workspace, ["own", "deleted"]) == []


def test_no_keyword_is_refused(photos):
    photos.run({"a.jpg": "a dog"}, keywords={})
    with visit() as client:
        reply = send(client, cards(client)["a.jpg"], "add_keyword", "Cafés; Gran").json()
    assert reply["remarks"] == ["“Gran” is not in the vocabulary own."]
    assert photos.shown("keywords") == {"a.jpg": (["Cafés", "Gran"],)}


@pytest.mark.needs("chromium")
def test_a_term_is_chosen_by_keyboard_or_by_touch(browser, photos):
    photos.run({"a.jpg": "a dog"}, keywords={})
    with serving() as link, tabs(browser) as tab:
        page = tab(link)
        page.keyboard.type("kGran; cars")
        expect(page.get_by_role("option")).to_have_text(
            ["Automobiles for “Cars”", "Railroad cars vehicles"]
        )
        page.keyboard.press("ArrowDown")
        check_access(page)
        page.keyboard.press("Enter")
        says(page, "Added “Gran; Automobiles” to a.jpg. “Gran” is not in the vocabulary own.")
        page.set_viewport_size(PHONE)
        page.keyboard.press("Escape")
        moves(page, "g")
        page.keyboard.type("skcaf")
        page.get_by_role("option", name="Cafés").click()
        page.keyboard.press("Enter")
        says(page, "Added “Cafés” to a.jpg.")


def test_the_command_points_it_out_too(cli, photos):
    photos.run({"a.jpg": "a dog"}, keywords={})
    seen = cli("decide", photos / "a.jpg", "--add-keyword", "cars", "--add-keyword", "Cafés")
    assert seen.err.splitlines() == [
        "“cars” is not in the vocabulary own, which has “Automobiles”.",
        "2 recorded.",
    ]
