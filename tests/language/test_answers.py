import pytest

from cutline.language import answers
from cutline.language.stems import stems


@pytest.mark.parametrize(
    ("answer", "kept"),
    [
        ("Yes, in this image we can see a barn.", "a barn."),
        ("**Caption:** The image shows a barn.", "a barn."),
        ("A photo of a barn.", "a barn."),
        ("A black-and-white photograph of a barn.", "A black-and-white photograph of a barn."),
        ("Thistles in a field.", "Thistles in a field."),
    ],
)
def test_chatter_is_taken_off_the_front(answer, kept):
    assert answers.without_preamble(answer) == kept


@pytest.mark.parametrize(
    ("answer", "caption"),
    [
        ("A man stands by a cart with a large wooden", "A man stands by a cart."),
        ("A street in a town, lined with tall", "A street in a town."),
        ("A very long and winding old", "A very long and winding old\u2026"),
        ("A barn. It has a red", "A barn."),
    ],
)
def test_an_answer_that_hit_the_limit_gets_no_false_full_stop(answer, caption):
    assert answers.tidy_answer(answer, one_sentence=False, finished=False) == caption


@pytest.mark.parametrize(
    ("sentence", "printed", "kept"),
    [
        ('A shop with a sign that says "Open late".', "OPEN LATE", None),
        ('A shop with a sign that says "Open late".', "OPEN", "A shop with a sign"),
        ("A shop with a sign that says open late.", "", "A shop with a sign"),
        ("A woman reading a book.", "", None),
    ],
)
def test_a_quotation_stands_only_if_it_was_read(sentence, printed, kept):
    assert answers.without_misreading(sentence, set(stems(printed))) == (kept or sentence)


def test_a_guess_is_cut_off():
    sentence = "A brick building that is likely a school."
    assert answers.without_guesses(sentence) == "A brick building"
