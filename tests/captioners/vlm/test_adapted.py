"""Training an adapter, and what `good` makes of the adapted decoder's answers."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from hub_miniatures import tiny_smol
from miniatures import photo
from PIL import Image

import cutline
from cutline.captioners.plan import load_captioner, plan_captioning
from cutline.captioners.vlm.adapted import Candidate
from cutline.captioners.vlm.adapter import adapter_prompts
from cutline.captioners.vlm.hints import Hints
from cutline.captioners.vlm.smol import SmolWriter
from cutline.captioners.vlm.writer import Answer, Limits
from cutline.configs.load import load_settings
from cutline.configs.settings import Settings
from cutline.errors import PhotoError, UsageError
from cutline.language.particulars import as_read
from cutline.models.hub import locate
from cutline.storage.workspace import Workspace
from cutline.training.adapter import Example

pytestmark = pytest.mark.slow

SCENE = "A brown dog runs on the beach."
TAUGHT = "word3 word7 word1"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A miniature decoder, and the settings that name it and its adapter."""
    from scenes import scene_world

    world, folder = scene_world(), tmp_path_factory.mktemp("adapter")
    decoder = str(tiny_smol(folder / "smol"))
    for number in range(4):
        photo(number).save(folder / f"{number}.jpg")
    (folder / "broken.jpg").write_bytes(b"no picture")
    rows = "".join(f"{name}.jpg,{TAUGHT}\n" for name in [*range(4), "broken"])
    (folder / "captions.csv").write_text(f"file,caption\n{rows}")
    settings = {"decoder": decoder, "memory": "scenes", "fit.precision": "float32"}
    settings |= {"fit.epochs": 60, "fit.learning_rate": 0.01} | world.encoders
    card = cutline.train_adapter(
        "mine", folder / "captions.csv", overrides=settings, workspace=world.home
    )
    assert card.details["photos"] == 4
    return {"memory": "scenes", "model": decoder, "vision.adapter": "mine"} | world.encoders


def plan(world, settings):
    return plan_captioning(load_settings(Settings, None, settings), Workspace.open(world.home))


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_trained_adapter_changes_what_the_decoder_writes(world, trained, graphs, precision):
    def written(adapter):
        writer = SmolWriter(locate(trained["model"]), "cpu", precision, 1, adapter)
        return writer.write([photo(1)], [["Caption it."]], Limits(8, False))[0][0].text

    assert written(None) != written(plan(world, trained).adapter) == f"{TAUGHT} <end_of_utterance>"


def test_an_adapter_is_refused_for_a_paragraph_and_for_another_decoder(world, trained, tmp_path):
    for change in ({"style": "detailed"}, {"model": str(tiny_smol(tmp_path))}):
        with pytest.raises(UsageError, match="The adapter mine writes short captions with"):
            plan(world, trained | change)


@pytest.fixture
def caption(world, trained, monkeypatch):
    def run(*answers, picture=None, printed="", **settings):
        def write(self, pictures, requests, limits):
            run.asked = [one for own in requests for one in own]
            return [list(map(scripted, answers))] * len(pictures)

        run.asked = []
        monkeypatch.setattr(SmolWriter, "write", write)
        captioner = load_captioner(
            plan(world, trained | {"encoder.precision": "float32"} | settings)
        )
        batch = replace(world.images(SCENE), pictures=[picture or photo(0)])
        return captioner.caption(replace(batch, printed=[printed], headings=[printed]))[0]

    return run


def scripted(answer):
    if isinstance(answer, Answer):
        return answer
    tokens = tuple((piece, -0.2) for piece in re.findall(r" \w+|.", f" {answer}"))
    return Answer(answer, True, -0.2, tokens=tokens)


def offered(found):
    return {found.text, *(other.text for other in found.evidence.alternatives)}


def test_each_answer_competes_whole_and_without_its_last_clause(caption):
    found = caption(SCENE, "A white horse stands in a field with a fence.")
    assert {SCENE, "A brown dog runs.", "A white horse stands in a field."} <= offered(found)
    assert found.text == SCENE and found.confidence > 0.5


def test_a_bare_subject_is_a_last_resort_however_safe(caption, monkeypatch):
    monkeypatch.setattr(Candidate, "worth", property(lambda one: -len(one.text)))
    found = caption("A man in a hat.")
    assert found.text == "A man in a hat." and "A man." in offered(found)
    assert caption("A man.").text == "A man."


def test_a_medium_alone_is_offered_only_in_place_of_a_failure(caption):
    misread = 'A postcard headed "Post Card".'
    assert caption(misread).text == "A postcard."
    assert "A postcard." not in offered(caption(misread, SCENE))


def test_the_memorys_subject_and_concepts_are_in_two_prompts_and_not_in_a_third(caption):
    caption(SCENE, printed="NO DOGS")
    assert ["dog" in prompt for prompt in caption.asked] == [True, True, False]
    assert all("NO DOGS" in prompt for prompt in caption.asked)


def test_a_quotation_stands_only_as_it_was_read(caption):
    answer = 'A green road sign reading "Sand lake".'
    assert offered(caption(answer, printed="SAND\nLAKE 5")) == {
        'A green road sign reading "SAND LAKE".',
        "A green road sign.",
    }
    assert offered(caption(answer, printed="Sandy Lane")) == {"A green road sign."}


def test_text_that_was_read_ends_alt_text(caption):
    found = caption("A green road sign.", printed="NO\nDOGS", style="alt")
    assert found.text == 'A green road sign. It reads "NO DOGS".'


@pytest.mark.parametrize(
    "answer", ["A dog dog dog dog.", Answer("!!!!", False, math.nan), "A photograph of."]
)
def test_a_loop_or_an_overflow_is_a_failure_and_no_caption(caption, answer):
    assert isinstance(caption(answer), PhotoError)


def test_an_answer_that_ran_out_of_tokens_keeps_its_whole_clauses(caption):
    found = caption(replace(scripted("A brown dog on a beach with a red and"), finished=False))
    assert offered(found) <= {"A brown dog on a beach.", "A brown dog."}


def test_a_blank_picture_is_called_blank_and_not_sent(caption):
    found = caption(SCENE, picture=Image.new("RGB", (300, 200), "white"))
    assert (found.text, caption.asked) == ("A blank white image.", [])


def test_training_quotes_only_what_was_read_and_is_told_the_names(tmp_path):
    captions = ["A mill in Wallace, Idaho.", 'A mill titled "Morning Mill".']

    def drawn(heading):
        Example(torch.zeros(1, 2, 4), Hints(heading=heading)).save(tmp_path / "one")
        return Example.read(tmp_path / "one", captions).draw(np.random.default_rng(0))

    assert drawn("MORNING MILL") == (
        "Caption it. Text: MORNING MILL.",
        'A mill titled "MORNING MILL".',
    )
    assert drawn("M0RN1NG") == ("Caption it. Text: M0RN1NG. Record: Wallace, Idaho.", captions[0])


def test_the_users_own_subject_is_asked_for_first():
    assert adapter_prompts(Hints(("cat",), users_subject="a moggy"))[:2] == [
        "Caption it. It shows a moggy.",
        "Caption it. It may show: cat.",
    ]


def test_part_of_a_word_is_not_a_reading_of_it():
    assert as_read('A sign reading "Lake".', "LAKESIDE") == ""
