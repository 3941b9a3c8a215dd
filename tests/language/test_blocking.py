import pytest

from cutline.language.blocking import block_list
from cutline.language.stems import stems
from cutline.storage.workspace import Workspace


@pytest.mark.parametrize(
    "text",
    [
        "Slaves",
        "Concentration camps",
        "Two black women at a table.",
        "an Asian young man",
        "African-American",
        "A group of INDIANS",
        "Thieves",
        "a prisoner's cell",
        "Death",
        "a monk beside a monk seal",
    ],
)
def test_guesses_about_people_are_blocked(text):
    assert block_list().blocks(text)


@pytest.mark.parametrize(
    "text",
    [
        "a black dog",
        "A black and white photo of a man in a white shirt.",
        "indian elephant",
        "Churches",
        "Death Valley",
        "a horse race",
        "window blinds",
        "a monk seal",
        "Sussex",
        "",
    ],
)
def test_things_that_share_a_word_are_not(text):
    assert not block_list().blocks(text)


def test_a_workspace_adds_and_allows_entries(tmp_path):
    (tmp_path / "blocked.txt").write_bytes(
        "# ours\r\nCafé, gun\r\n!monks\r\n=\r\n".encode("utf-16")
    )
    own = block_list(Workspace(tmp_path))
    assert [own.blocks(t) for t in ("cafes", "Guns", "a monk", "slaves", "ours")] == [1, 1, 0, 1, 0]
    assert own.digest != block_list().digest


def test_singular_and_plural_are_alike():
    one = (
        "church city cookie horse house shoe tomato leaf knife woman bus glass valve cave box child"
    )
    many = "Churches cities cookies horses houses shoes tomatoes leaves knives women buses glasses"
    assert stems(one) == stems(f"{many} valves caves boxes children")
