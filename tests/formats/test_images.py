import io
import struct
import zlib
from contextlib import suppress

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from cutline.formats import images
from cutline.formats.images import NotAnImage, UnreadableImage, decode_image, looks_like_image
from cutline.formats.signatures import SUPPORTED

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.Image", "ignore:::PIL.TiffImagePlugin")
pillow_heif.register_heif_opener()

CORNERS = np.array([[[220, 30, 30], [30, 200, 30]], [[30, 30, 220], [240, 240, 240]]], np.uint8)
RAMP = np.tile(np.arange(256), (4, 1))
# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def quarters(width=96, height=64):
    return Image.fromarray(CORNERS).resize((width, height), Image.Resampling.NEAREST)


def saved(image, kind, **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()


def distance(picture, expected):
    return np.abs(np.asarray(picture, float) - np.asarray(expected, float)).mean()


@pytest.mark.parametrize("kind", SUPPORTED)
def test_each_kind_is_known_by_content(kind):
    data = saved(quarters(), kind)
    assert looks_like_image("notes.txt", data[: images.HEAD_BYTES])
    assert distance(decode_image(data, 32, "wrong.png"), quarters()) < 5


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_each_orientation_comes_out_upright(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(STORED[orientation](np.asarray(quarters())))
    assert distance(decode_image(saved(stored, kind, exif=exif.tobytes())), quarters()) < 5


def test_damaged_metadata_costs_no_caption():
    data = saved(quarters(), "JPEG", exif=b"Exif\0\0II*\0\xff\xff\0\0", icc_profile=b"nonsense")
    assert distance(decode_image(data), quarters()) < 5


@pytest.mark.parametrize("side", [None, 32, 224])
def test_a_web_photo_in_srgb_is_exactly_pillows_decode(side):
    noise = np.random.default_rng(0).integers(0, 256, (640, 640, 3), np.uint8)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    data = saved(Image.fromarray(noise), "JPEG", icc_profile=profile)
    assert decode_image(data, side).tobytes() == Image.open(io.BytesIO(data)).tobytes()


def test_a_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    picture = decode_image(saved(quarters(), "PNG", icc_profile=swapped))
    assert distance(picture, np.asarray(quarters())[..., ::-1]) < 1


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("LAB", "TIFF")])
def test_other_colour_spaces_keep_their_colours(mode, kind):
    assert distance(decode_image(saved(quarters().convert(mode), kind)), quarters()) < 5


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ((RAMP * 257).astype("<u2"), "PNG"),
        ((RAMP * 257).astype(">u2"), "TIFF"),
        ((RAMP * 16).astype("<u2"), "TIFF"),
        ((RAMP * 70_000 - 5).astype(np.int32), "TIFF"),
        ((RAMP / 255).astype(np.float32), "TIFF"),
    ],
    ids=["16 bits", "big-endian", "12 bits in 16", "signed 32 bits", "float"],
)
def test_deep_grey_is_rescaled_and_not_clipped(values, kind):
    assert distance(decode_image(saved(Image.fromarray(values), kind)).getchannel(0), RAMP) < 1


def test_deep_grey_where_zero_is_white_is_no_negative():
    data = saved(Image.fromarray((RAMP * 257).astype("<u2")), "TIFF", tiffinfo={262: 0})
    assert distance(decode_image(data).getchannel(0), 255 - RAMP) < 1


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0)])
def test_a_drawing_shows_against_its_transparent_ground(mode, ink, ground):
    drawing = Image.new("RGBA", (8, 8), (ink, ink, ink, 0))
    drawing.putpixel((4, 4), (ink, ink, ink, 255))
    picture = decode_image(saved(drawing.convert(mode), "PNG"))
    assert (picture.getpixel((4, 4)), picture.getpixel((0, 0))) == ((ink,) * 3, (ground,) * 3)


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG", "TIFF", "MPO"])
def test_the_first_frame_or_page_is_the_picture(kind):
    data = saved(quarters(), kind, save_all=True, append_images=[Image.new("RGB", (96, 64))])
    assert distance(decode_image(data), quarters()) < 5


def test_a_tiff_pyramid_is_read_at_the_smallest_level_that_will_do():
    levels = [Image.new("L", (side, side), side // 10) for side in (1600, 800, 400, 200)]
    for level in levels[1:]:
        level.encoderinfo = {"tiffinfo": {254: 1}}
    data = saved(levels[0], "TIFF", save_all=True, append_images=levels[1:])
    assert [decode_image(data, s).getpixel((0, 0))[0] for s in (100, 224, None)] == [40, 80, 160]


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", "JPEG"), ("P", "BMP"), ("1", "TIFF"), ("I;16", "TIFF"), ("RGB", "JPEG2000")],
)
def test_a_large_picture_comes_out_small_but_large_enough(monkeypatch, mode, kind):
    monkeypatch.setattr(images, "_BAND_PIXELS", 100_000)
    large = quarters(1501, 1203)
    data = saved(large.convert("L").convert(mode) if mode == "I;16" else large.convert(mode), kind)
    small = decode_image(data, 100)
    assert 384 <= small.height < 768
    assert distance(small, decode_image(data).resize(small.size, Image.Resampling.BOX)) < 12


def test_a_large_jpeg_is_never_decoded_whole(monkeypatch):
    monkeypatch.setattr(images, "_shrink", None)
    assert decode_image(saved(Image.new("L", (6000, 4000)), "JPEG"), 224).size == (750, 500)


def png_claiming(width, height):
    data = saved(quarters(), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("empty.jpg", b"", "empty file"),
        ("zeros.jpg", bytes(500), "named as a JPEG file, but holds no image"),
        ("cut.jpg", saved(quarters(), "JPEG")[:-100], "truncated"),
        ("cut.png", saved(quarters(), "PNG")[:-60], "truncated"),
        ("cut.heic", saved(quarters(), "HEIF")[:-30], "truncated"),
        ("cut.tif", saved(quarters(), "TIFF")[:-30], "truncated"),
        ("big.png", png_claiming(25_000, 20_000), "limit of 400 megapixels"),
        ("bomb.png", png_claiming(900_000, 900_000), "limit of 400 megapixels"),
        ("thin.png", png_claiming(100_000_000, 1), "longer than the limit of 1,000,000"),
        ("canon", b"II*\0\x10\0\0\0CR\x02\0", "damaged camera RAW file"),
        ("nikon.NEF", saved(quarters(), "TIFF"), "camera RAW"),
        ("dng.tif", saved(quarters(), "TIFF", tiffinfo={50706: b"\1\4\0\0"}), "camera RAW"),
        ("layers", b"8BPS\0\1", "Photoshop files are not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_has_its_reason(name, data, reason):
    assert looks_like_image(name, data[: images.HEAD_BYTES])
    with pytest.raises(UnreadableImage, match=reason):
        decode_image(data, 224, name)


@pytest.mark.parametrize("data", [b"BMW owners' club, minutes", b"\0\0\0\x18ftypmp42", b"%PDF-1.4"])
def test_other_files_are_skipped(data):
    assert not looks_like_image("file", data)
    with pytest.raises(NotAnImage):
        decode_image(data)


SOUND = [saved(quarters(), kind) for kind in SUPPORTED]


@given(st.sampled_from(range(len(SOUND))), st.randoms(use_true_random=False))
def test_damage_gives_a_picture_or_a_reason(which, random):
    data = bytearray(SOUND[which])
    data[random.randrange(len(data))] ^= 1 << random.randrange(8)
    with suppress(UnreadableImage):
        assert (
            decode_image(bytes(data[: random.randint(1, 2 * len(data))]), 32, "a.jpg").mode == "RGB"
        )


def test_every_sample_file_decodes_or_is_no_image(shared_data):
    for path in (shared_data / "formats").glob("*/*"):
        data = path.read_bytes()
        if path.name.startswith(("README", "LICENSE")):
            assert not looks_like_image(path.name, data[: images.HEAD_BYTES])
        else:
            assert decode_image(data, 224, path.name).mode == "RGB"


def test_every_sample_orientation_is_upright(shared_data):
    def small(path):
        return decode_image(path.read_bytes(), 32).resize((30, 30))

    for path in (shared_data / "formats/orientation").glob("*.jpg"):
        assert distance(small(path), small(path.with_stem(f"{path.stem[:-1]}1"))) < 2, path


@pytest.mark.parametrize("size", [(200_000, 40), (40, 200_000), (900_000, 1)])
def test_a_long_strip_comes_out_small(size):
    Image.new("L", size, 90).save(stream := io.BytesIO(), "PNG")
    picture = decode_image(stream.getvalue(), 224)
    assert max(picture.size) < 15_000 and picture.getextrema() == ((90, 90),) * 3
