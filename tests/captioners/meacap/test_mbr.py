from scenes import SENTENCES

FEW = {"mbr.beams": 4, "mbr.samples": 8}


def test_the_vote_names_the_subject_whatever_the_batch(world):
    captioner = world.captioner("meacap-mbr", FEW)
    together = captioner.caption(world.images(SENTENCES[0], SENTENCES[-1]))
    assert "dog" in together[0].text and "bird" in together[1].text
    (alone,) = captioner.caption(world.images(SENTENCES[-1]))
    assert alone.text == together[1].text and alone.evidence.alternatives
