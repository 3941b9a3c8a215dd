from cutline.captioners.base import Caption, Evidence, Scored
from cutline.captioners.explanation import candidates, explain

NEAREST = (Scored("a dog runs on a beach", 0.12), Scored("two dogs in the surf", 0.11))


def caption(text, confidence, *alternatives):
    others = tuple(Scored(*one) for one in alternatives)
    return Caption(text, confidence, Evidence(NEAREST, (), ("dog",), others))


def test_a_decoder_that_sees_is_checked_against_the_other_candidates():
    seen = caption("A collie with a frisbee on a beach.", 0.7, ("A collie on the sand.", 0.8))
    assert explain(seen, "meacap-plus", "good:org/decoder") == [
        "org/decoder described the picture, and the memory offered a caption too.",
        "This one was picked over 1 other candidate, by how well each matches the picture and "
        "agrees with the rest.",
        "Another was rated safer, but this one says more, or uses your memory's words.",
        "The memory's nearest sentences point to “dog”.",
        "Only this candidate mentions “frisbee”, so check that in the picture.",
        "Its confidence is high: a reader is estimated to accept 70% of such captions.",
    ]
    meaning, listed = candidates(seen, "api:llava:7b", "best:llava:7b")
    assert "chance" in meaning and [one.score for one in listed] == [0.7, 0.8]
    assert explain(seen, "api:llava:7b", "best:llava:7b")[0].startswith("llava:7b described")


def test_a_blank_picture_is_credited_to_no_model():
    (said,) = explain(Caption("A blank page.", 0.9), "meacap-plus", "good:org/decoder")
    assert "no model was asked" in said


def test_a_caption_from_the_memory_is_checked_against_its_sentences():
    written = caption("A collie running on a beach.", 0.25, ("a dog on a beach", 0.05))
    assert explain(written, "meacap-plus", "starter") == [
        "The captioner meacap-plus wrote it, with the model starter.",
        "The sentence in the memory that best fits the photo is “a dog runs on a beach”",
        "The nearest sentences point to “dog”.",
        "None of them mentions “collie”, so check that in the picture.",
        "It was chosen over 1 other candidate.",
        "Its confidence is low: 0.25 on a scale of 0 to 1.",
    ]
    assert "quoted" in explain(caption("Two dogs in the surf.", None), "retrieval")[0]


def test_a_caption_is_no_rival_of_itself():
    beams = Evidence(alternatives=(Scored("a dog", -1.0), Scored("a cat", -2.0)))
    assert explain(Caption("A dog.", None, beams), "nic")[-1].endswith("1 other candidate.")
