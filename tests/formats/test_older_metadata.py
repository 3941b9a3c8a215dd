"""IPTC, EXIF and Takeout's JSON, as old and odd programs wrote them."""

import io
import json

import exiv2
import pytest
from collection import exiftool, tags
from PIL import Image

from cutline.exports.fields import ALT_TEXT, LONG_ALT_TEXT, state_caption, take_back_caption
from cutline.exports.keywords import ExportedKeywords, state_keywords
from cutline.formats.metadata.authorship import date_taken, is_comment, parse_date, written_in
from cutline.formats.metadata.blocks import code_page
from cutline.formats.metadata.companions import read_takeout
from cutline.formats.metadata.embedded import read_embedded, rewrite_embedded
from cutline.formats.metadata.xmp import Packet

SCANNED = "2021-03-09 14:02:11"


def jpeg(iptc=(), exif=b""):
    """A photo with these raw IPTC datasets, by their numbers in record 2."""
    records = b"".join(b"\x1c\x02%c%s%s" % (n, len(v).to_bytes(2), v) for n, v in iptc)
    resource = b"8BIM\x04\x04\0\0" + len(records).to_bytes(4) + records + bytes(len(records) % 2)
    segment = b"Photoshop 3.0\0" + resource
    extra = b"\xff\xed" + (len(segment) + 2).to_bytes(2) + segment if iptc else b""
    Image.new("L", (8, 8)).save(data := io.BytesIO(), "JPEG", extra=extra, exif=exif)
    return data.getvalue()


def exported(data):
    def change(packet, written):
        state_caption(packet, "a café", "model", ())
        state_keywords(
            packet, ExportedKeywords(["cups", "é"], (), (), (), ()).with_those_of(written)
        )

    return rewrite_embedded(data, change)


def raw_iptc(data):
    (image := exiv2.ImageFactory.open(data)).readMetadata()
    return [datum.toString().encode(errors="surrogateescape") for datum in image.iptcData()]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in ("Köln", "Crème brûlée", "São João", "Ann\u2019s dog")),
        *(
            (text, "mac-roman")
            for text in ("Köln", "Café on Main Street", "Málaga, España", "Ann\u2019s dog")
        ),
        ("Москва зимой", "cp1251"),
        ("Бабушка на даче", "koi8-r"),
        ("Łódź, ulica Piotrkowska w środę", "cp1250"),
        ("東京の夜景", "cp932"),
        ("서울의 밤", "cp949"),
    ],
)
def test_text_is_read_in_its_code_page(text, encoding):
    assert read_embedded(jpeg([(120, text.encode(encoding))])).descriptions == (text,)


def test_a_stated_code_page_or_the_same_text_in_xmp_settles_a_doubt():
    data = "Plzeň".encode("cp1250")
    assert not code_page([data]).is_sure
    for page in (code_page([data], {"Plzeň"}), code_page([data], stated="\x1b-B")):
        assert (page.decode(data), page.is_sure) == ("Plzeň", True)


def test_a_copy_is_recoded_only_if_its_code_page_is_sure():
    words = [(90, "Тверь"), (25, "кошка"), (105, "Кошка сидит на подоконнике")]
    sure = raw_iptc(exported(jpeg([(number, text.encode("cp1251")) for number, text in words])))
    assert {text.encode() for text in (*dict(words).values(), "a café", "é", "\x1b%G")} <= set(sure)
    city = "Málaga, España".encode("cp1252")  # Or Espańa, in cp1250.
    doubted = raw_iptc(exported(jpeg([(90, city), (25, city), (120, b"Old")])))
    assert sorted(doubted) == [b"Machine-made by Cutline", city, city, b"cups"]


@pytest.mark.needs("exiftool")
@pytest.mark.parametrize("suffix", ["jpg", "tif"])
@pytest.mark.parametrize("digest", ["new", "0" * 32])
def test_the_iptc_digest_stays_as_fresh_or_as_stale_as_it_was(tmp_path, suffix, digest):
    Image.new("L", (8, 8)).save(file := tmp_path / f"a.{suffix}")
    exiftool("-IPTC:City=Bonn", f"-IPTCDigest={digest}", file)
    file.write_bytes(exported(file.read_bytes()))
    [found] = tags(file)
    expected = found["File:CurrentIPTCDigest"] if digest == "new" else digest
    assert (str(found["Photoshop:IPTCDigest"]), found["IPTC:Caption-Abstract"]) == (
        *(expected, "a café"),
    )


@pytest.mark.parametrize("text", ["A dog runs. " * 40, "word " * 97, "犬" * 300])
def test_alt_text_keeps_to_its_limit_and_is_still_known_as_ours(text):
    state_caption(packet := Packet(), text := text.strip(), "model", (), text)
    [alt] = packet.values(ALT_TEXT)
    assert 200 < len(alt) <= 250 and text.startswith(alt.removesuffix("…"))
    assert packet.values(LONG_ALT_TEXT) == [text]
    state_caption(shorter := Packet(bytes(packet)), "a cat", "model", (), "a cat")
    assert (shorter.values(ALT_TEXT), shorter.values(LONG_ALT_TEXT)) == (["a cat"], [])
    assert take_back_caption(packet, ()) and not packet.tags


@pytest.mark.parametrize(
    "stored",
    [
        b"UNICODE\0" + "Oma am Fluß".encode("utf-16-le"),
        b"UNICODE\0" + "Oma am Fluß".encode("utf-16-be") + bytes(6),
        b"ASCII\0\0\0" + "Oma am Fluß   ".encode(),
        bytes(8) + "Oma am Fluß".encode("cp1252") + b"\0junk",
    ],
)
def test_a_user_comment_is_read_in_each_of_its_encodings(stored):
    (exif := Image.Exif()).get_ifd(0x8769)[0x9286] = stored
    assert read_embedded(jpeg(exif=exif.tobytes())).descriptions == ("Oma am Fluß",)
    exif[270] = "Ann"
    assert read_embedded(jpeg(exif=exif.tobytes())).descriptions[0] == "Ann"


@pytest.mark.parametrize(
    "text",
    [
        *("Screenshot", "User comments", "oplus_32", "0.9.142", "Type=N, Mode=P, DE=None"),
        *("filter: 0; fileterIntensity: 0.0; module: photo;", "Processed with VSCO with c1 preset"),
        *("CREATOR: gd-jpeg v1.0 (using IJG JPEG v62), quality = 90", "(c) Ann Example"),
        *("a cat\nSteps: 20, Sampler: Euler a, CFG scale: 7", "Optimized by JPEGmini 3.14.2"),
        *('{"uuid": "a"}', "KODAK EasyShare C613", "Shot on OnePlus", "\x01\x02 abc def"),
    ],
)
def test_a_programs_note_is_no_comment(text):
    assert not is_comment(text)


@pytest.mark.parametrize(
    "text",
    [
        *("Left to right: Ann, Bob and Carl.", "Taken by Uncle Joe, 17.8.1974.", "祖母と猫"),
        *("Christmas 1968", "Front row: 3 cousins, back row: their parents"),
    ],
)
def test_a_persons_sentence_is_one(text):
    assert is_comment(text)


@pytest.mark.parametrize(
    ("text", "date"),
    [
        *((text, "1952") for text in ("1952", "1952:00:00 00:00:00", "1952:  :     :  :  ")),
        *((text, "1968-07") for text in ("1968-07", "1968:07:00 00:00:00", "1968-07-00")),
        *((text, "1968-07-04") for text in ("1968-07-04", "19680704", "1968/7/4")),
        ("1968-07-04T09:30+02:00", "1968-07-04 09:30:00"),
        *((text, None) for text in ("0000:00:00 00:00:00", "    :  :  ", "1372680000", "")),
    ],
)
def test_a_date_is_as_exact_as_it_was_given(text, date):
    assert parse_date(text) == date


@pytest.mark.parametrize(
    ("dates", "digitized", "taken"),
    [
        ([SCANNED, "1952"], SCANNED, "1952"),
        ([SCANNED, "1952"], None, "1952"),
        (["1974-08-17", SCANNED], "1974-08-17", "1974-08-17"),
        (["1974-08-17", "1952"], SCANNED, "1974-08-17"),
        ([SCANNED, "2021", "2021-03-08"], SCANNED, SCANNED),
    ],
)
def test_the_day_of_scanning_gives_way_to_a_date_of_the_photos_own(dates, digitized, taken):
    assert date_taken(dates, digitized) == taken


@pytest.mark.parametrize(
    ("name", "title", "photo"),
    [
        ("a.jpg.supplemental-me.json", "a.jpg", "a.jpg"),
        ("a.jpg.s.json", "a.jpg", "a-edited.jpg"),
        ("a.jpg..json", "a.jpg", "a.jpg"),
        ("a.jpg(1).json", "a.jpg", "a(1).jpg"),
        ("a.jpg.supplemental-metadata(2).json", "a.jpg", "a(2).jpg"),
        ("a(1).jpg.json", "a(1).jpg", "a(1).jpg"),
        ("a.json", "a.jpg", "a.jpg"),
        (f"{'x' * 43}.JP.json", f"{'x' * 43}.JPG", f"{'x' * 43}.JPG"),
        (f"Ann_s{'x' * 41}.json", f"Ann's{'x' * 60}.jpg", f"Ann_s{'x' * 42}.jpg"),
    ],
)
def test_takeouts_json_finds_its_photo(name, title, photo):
    data = json.dumps({"title": title, "photoTakenTime": {"timestamp": "-86400"}}).encode()
    written, names = read_takeout(data, name)
    assert photo in names and ("a.jpg" not in names or "(" not in name)
    assert written.taken == "1969-12-31 00:00:00"


@pytest.mark.parametrize("data", [b"", b"[1]", b"\xff{", b'{"description": "An album"}'])
def test_other_json_says_nothing(data):
    assert read_takeout(data, "a.jpg.json") == (written_in(Packet()), [])


def test_darktables_parts_of_paths_are_keywords_only_where_a_person_gave_them():
    (packet := Packet()).set_bag("dc:subject", ["darktable", "format", "jpg", "animals", "dogs"])
    packet.set_bag("lr:hierarchicalSubject", ["darktable|format|jpg", "animals|dogs", "format"])
    packet.set_bag("cutline:AddedSubjects", ["dogs"])
    packet.set_bag("cutline:AddedHierarchicalSubjects", ["animals|dogs"])
    assert written_in(packet).keywords == ("format",)
