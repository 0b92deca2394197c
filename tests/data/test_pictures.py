import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
from data_files import loaded, noise, save_picture, save_pictures, train_split
from PIL import Image

from striate import StriateError, data
from striate.data.formats import pictures

# How a camera stores an upright picture, by EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: a[::-1, ::-1],
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}
TILES = np.array([[0, 50, 100], [150, 200, 250]], np.uint8).repeat(16, 0).repeat(16, 1)


def save_png(path, row, *, width, depth, colour, transparent):
    """A one-row PNG of a form that Pillow cannot write."""

    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, 1, depth, colour, 0, 0, 0))
    key = chunk(b"tRNS", struct.pack(f">{len(transparent)}H", *transparent))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + key + chunk(b"IDAT", zlib.compress(b"\0" + row)) + chunk(b"IEND", b"")
    )
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_is_set_upright(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save_picture(tmp_path / f"a.{suffix}", STORED[orientation](TILES).copy(), exif=exif, lossless=True)
    assert data.survey(train_split([path])).shape[:2] == TILES.shape
    with path.open("rb") as file, Image.open(file) as picture:
        for source in (path, picture, picture):
            np.testing.assert_allclose(loaded([source], (32, 48, 1)).array[0, ..., 0], TILES, atol=2)


def test_a_model_of_bytes_gets_sixteen_bits_scaled_and_not_clipped(tmp_path):
    path = save_picture(tmp_path / "a.png", np.array([[0, 257, 32896, 65535]], np.uint16))
    assert loaded([path], (1, 4, 1)).array.ravel().tolist() == [0, 1, 128, 255]


@pytest.mark.parametrize(
    ("mode", "colour", "options", "expected"),
    [
        ("RGBA", (10, 20, 30, 0), {}, [255, 255, 255]),
        ("RGBA", (0, 255, 0, 128), {}, [127, 255, 127]),
        ("LA", (0, 0), {}, [255, 255, 255]),
        ("P", (200, 10, 0), {}, [200, 10, 0]),
        ("P", (200, 10, 0), {"transparency": 0}, [255, 255, 255]),
        ("RGB", (1, 2, 3), {"transparency": (1, 2, 3)}, [255, 255, 255]),
        ("L", 77, {}, [77, 77, 77]),
        ("1", 1, {}, [255, 255, 255]),
        ("CMYK", (255, 0, 0, 0), {"format": "JPEG"}, [0, 255, 255]),
        ("CMYK", (255, 0, 0, 0), {"format": "JPEG2000"}, [0, 255, 255]),
        ("F", 0.2, {"format": "TIFF"}, [51, 51, 51]),
    ],
)
def test_modes_and_transparency(tmp_path, mode, colour, options, expected):
    Image.new(mode, (4, 4), colour).save(tmp_path / "a.png", **options)
    assert loaded([tmp_path / "a.png"], (4, 4, 3)).array[0, 0, 0].tolist() == expected


@pytest.mark.parametrize(
    ("row", "depth", "colour", "transparent", "other"),
    [
        (bytes([0b0110_0000]), 2, 0, [1], 170),
        (bytes([0x52]), 4, 0, [5], 34),
        (struct.pack(">2H", 0x1234, 0x3434), 16, 0, [0x1234], 0x34),
        (struct.pack(">6H", *[0x1234] * 3, *[0x3434] * 3), 16, 2, [0x1234] * 3, 0x34),
    ],
)
def test_a_transparent_colour_at_any_depth(tmp_path, row, depth, colour, transparent, other):
    path = save_png(tmp_path / "a.png", row, width=2, depth=depth, colour=colour, transparent=transparent)
    assert loaded([path], (1, 2, 1)).array.ravel().tolist() == [255, other]


def test_suffixes_sizes_accents_and_spaces(tmp_path):
    names = ["a.JPG", "b.jpeg", "c d.webp", "crème brûlée.png"]
    for size, name in enumerate(names, 1):
        save_picture(tmp_path / "café noir" / name, np.full((10 * size, 25, 3), 90, np.uint8))
    result = loaded(tmp_path, (8, 8, 3))
    assert result.labels.tolist() == ["café noir"] * 4
    np.testing.assert_allclose(result.array, 90, atol=2)


def test_heic_loads_or_the_extra_is_named(tmp_path, monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.from_pillow(Image.new("RGB", (64, 64), (200, 40, 40))).save(tmp_path / "a.HEIC")
    np.testing.assert_allclose(loaded(tmp_path).array[0, 0, 0], [200, 40, 40], atol=4)
    pictures._heif_formats.cache_clear()
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(StriateError, match="heic extra"):
        loaded(tmp_path)


def test_broken_files_are_named_skipped_and_counted(tmp_path):
    cut, empty, *_ = save_pictures(
        tmp_path, "ant/cut.jpg", "bee/empty.jpg", "ant/1.jpg", "ant/2.jpg", "bee/z.jpg"
    )
    cut.write_bytes(cut.read_bytes()[:-60])
    empty.write_bytes(b"")
    (tmp_path / "bee/page.jpg").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")
    result = loaded(tmp_path, skip=True)
    assert [name for _, name, _ in result.skipped] == ["ant/cut.jpg", "bee/empty.jpg", "bee/page.jpg"]
    assert str(tmp_path) not in repr(result.skipped)
    assert (result.labels.tolist(), result.name(2)) == (["ant", "ant", "bee"], "bee/z.jpg")
    with pytest.raises(StriateError, match=r"ant/cut.jpg .*truncated.*bee/empty.jpg .*empty"):
        loaded(tmp_path)


def test_a_large_jpeg_decoded_small_looks_like_a_full_decode(tmp_path):
    photo = Image.fromarray(noise(30, 40, 3)).resize((1600, 1200), Image.Resampling.BICUBIC)
    photo.save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as picture:
        assert pictures.still(picture, 3, at_least=(96, 96)).size == (200, 150)
    with Image.open(tmp_path / "a.jpg") as picture:
        reduced, full = loaded([tmp_path / "a.jpg", picture], (64, 64, 3)).array.astype(int)
    assert abs(reduced - full).mean() < 2


def test_a_jpeg_whose_sides_do_not_divide_is_not_shifted(tmp_path):
    Image.fromarray(noise(30, 40, 3)).resize((1601, 1201), Image.Resampling.BICUBIC).save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as picture:
        reduced, full = loaded([tmp_path / "a.jpg", picture], (64, 64, 3)).array.astype(int)
    assert abs(reduced - full).mean() < 2


def test_threads_change_nothing(tmp_path):
    for seed in range(40):
        save_picture(tmp_path / f"{seed}.png", noise(50, 50, 3, seed=seed))
    seen = []
    many = loaded(tmp_path, threads=4, progress=lambda *counts: seen.append(counts))
    assert many.digest() == loaded(tmp_path, threads=1).digest()
    assert seen[-1] == (40, 40)


def save_deep(path, values):
    """A 16-bit picture, which Pillow can write only in grey."""
    if path.suffix == ".pnm":
        height, width, channels = values.shape
        head = f"P{6 if channels == 3 else 5} {width} {height} 65535\n"
        path.write_bytes(head.encode() + values.astype(">u2").tobytes())
    else:
        options = {"lossless": True} if path.suffix == ".jxl" else {}
        imagecodecs.imwrite(path, values.squeeze(), **options)
    return path


@pytest.mark.parametrize("suffix", [".png", ".pnm", ".jp2", ".jxl"])
@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_are_all_kept(tmp_path, suffix, channels):
    values = np.random.default_rng(0).integers(0, 65536, (9, 11, channels), np.uint16)
    np.testing.assert_array_equal(loaded([save_deep(tmp_path / f"a{suffix}", values)]).array[0], values)


def test_eight_and_sixteen_bits_in_one_set_share_a_scale(tmp_path):
    deep = save_deep(tmp_path / "a.png", np.full((4, 4, 1), 13108, np.uint16))
    plain = save_picture(tmp_path / "b.png", np.full((4, 4), 51, np.uint8))
    np.testing.assert_allclose(loaded([deep, plain]).array[:, 0, 0, 0], [13108 / 65535, 0.2], rtol=1e-6)


def test_a_faint_scan_is_refused_by_a_model_of_bytes(tmp_path):
    with pytest.raises(StriateError, match="all but black"):
        loaded([save_deep(tmp_path / "a.png", np.full((4, 4, 1), 120, np.uint16))], (4, 4, 1))


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_deep_pictures_are_set_upright(tmp_path, orientation, suffix):
    exif, values = Image.Exif(), TILES.astype(np.uint16) * 200
    exif[0x0112] = orientation
    path = save_picture(tmp_path / f"a.{suffix}", STORED[orientation](values).copy(), exif=exif)
    np.testing.assert_array_equal(loaded([path]).array[0, ..., 0], values)


@pytest.mark.parametrize("suffix", ["jp2", "j2k", "tga", "pcx", "qoi", "sgi", "dds", "dib", "ico"])
def test_rarer_formats(tmp_path, suffix):
    pixels = noise(16, 16, 3)
    np.testing.assert_array_equal(loaded([save_picture(tmp_path / f"a.{suffix}", pixels)]).array[0], pixels)


@pytest.mark.parametrize(("inks", "background"), [([0], 255), ([255], 0), ([0, 255], 128), ([128], 255)])
@pytest.mark.parametrize("side", [8, 600])
def test_what_is_drawn_on_transparency_shows(tmp_path, inks, background, side):
    pixels = np.zeros((side, side, 2), np.uint8)
    for row, ink in enumerate(inks, 1):
        pixels[row] = ink, 255
    found = loaded([save_picture(tmp_path / "a.png", pixels)], (side, side, 1)).array[0, :, 0, 0]
    assert found[: len(inks) + 1].tolist() == [background, *inks]


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_is_a_clip_whose_frames_are_spread_over_time(tmp_path, suffix):
    path, (first, *others) = (
        tmp_path / f"a.{suffix}",
        [Image.new("RGB", (8, 8), (n,) * 3) for n in (0, 90, 180)],
    )
    first.save(path, save_all=True, append_images=others, duration=[100, 100, 200], lossless=True)
    assert data.survey(train_split([path])).shape == (3, 8, 8, 3)
    assert loaded([path], (4, 8, 8, 1)).array[0, :, 0, 0, 0].tolist() == [0, 90, 180, 180]
    assert not loaded([path], (8, 8, 1)).array.any()


def test_a_format_that_is_not_built_is_named(tmp_path):
    (tmp_path / "a.exr").write_bytes(bytes(128))
    with pytest.raises(StriateError, match="OpenEXR files cannot be read"):
        loaded([tmp_path / "a.exr"])
