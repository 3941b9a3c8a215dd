"""The stage `facts`: a photo's size, when it was taken, and the sketch that its copies share."""

from ...encoders.sketches import SIDE, sketch
from ...formats.facts import read_facts
from ...storage.schema.described import FACTS
from ..stage import Compute, Photo, Reads, Row, Stage


class Facts(Stage):
    table = FACTS
    reads = Reads(data=True, picture=SIDE, fit=sketch)

    def load(self) -> Compute:
        return lambda photos: [_row(photo) for photo in photos]


def _row(photo: Photo) -> Row:
    assert photo.picture
    facts = read_facts(photo.data, photo.picture.info["sketched"])
    return vars(facts) | {"sketch": photo.picture.tobytes()}
