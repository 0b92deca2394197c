import sys

import av
import numpy as np
import pytest
from clips import encode, ramp, remux
from data_files import loaded, save_pictures

from striate import StriateError


def save_clip(path, count, *, codec="mpeg4", rotation=0, **options):
    """The left half of frame n has the brightness 10 n, and the right half is white."""
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=25)
        stream.width, stream.height = 48, 32
        if rotation:
            stream.set_display_rotation(rotation)
        for index in range(count):
            pixels = np.full((32, 48, 3), 255, np.uint8)
            pixels[:, :24] = 10 * index
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(("name", "codec"), [("a.MP4", "mpeg4"), ("a.avi", "mpeg4"), ("a.webm", "libvpx")])
def test_frames_are_spread_over_the_whole_clip(tmp_path, name, codec):
    save_clip(tmp_path / "long" / name, 20, codec=codec), save_clip(tmp_path / "short" / name, 2, codec=codec)
    result = loaded(tmp_path, (4, 16, 24, 1))
    assert result.labels.tolist() == ["long", "short"]
    np.testing.assert_allclose(result.array[:, :, 8, 2, 0], [[20, 70, 120, 170], [0, 0, 10, 10]], atol=4)


def test_the_default_shape_and_a_phone_held_upright(tmp_path):
    array = loaded([save_clip(tmp_path / "a.mp4", 20, rotation=-90)]).array
    assert array.shape == (1, 16, 48, 32, 3)
    assert array[0, 0, 4, 16, 0] < 10 and array[0, 0, 44, 16, 0] > 245


def test_broken_clips_and_playlists_are_skipped(tmp_path):
    save_clip(tmp_path / "a/good.mp4", 20), save_clip(tmp_path / "a/other.mp4", 20)
    cut = save_clip(tmp_path / "a/cut.mp4", 20, movflags="faststart")
    cut.write_bytes(cut.read_bytes()[:-200])
    (tmp_path / "a/list.mp4").write_text("ffconcat version 1.0\nfile good.mp4\n")
    result = loaded(tmp_path, (4, 8, 8, 3), skip=True)
    assert [name for _, name, _ in result.skipped] == ["a/cut.mp4", "a/list.mp4"]
    assert str(tmp_path) not in repr(result.skipped)


def test_a_clip_among_photos_is_skipped(tmp_path):
    save_pictures(tmp_path, "a/1.png", "a/2.png"), save_clip(tmp_path / "a/live.mov", 2)
    assert [name for _, name, _ in loaded(tmp_path, skip=True).skipped] == ["a/live.mov"]


def test_the_extra_is_named(tmp_path, monkeypatch):
    path = save_clip(tmp_path / "a.mp4", 2)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(StriateError, match="video extra"):
        loaded([path])


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    path = save_clip(tmp_path / "a.avi", 20)
    expected, content = loaded([path]).array.copy(), path.read_bytes()
    assert b"Lavf" in content  # the tag that names the encoder
    path.write_bytes(content.replace(b"Lavf", "café".encode("latin-1")))
    np.testing.assert_array_equal(loaded([path]).array, expected)


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize(("hflip", "vflip"), [(False, False), (True, False), (False, True)])
def test_the_display_matrix_turns_and_mirrors(tmp_path, degrees, hflip, vflip):
    tiles = np.array([[0, 50, 100], [150, 200, 250]], np.uint8).repeat(16, 0).repeat(16, 1)
    path = encode(
        tmp_path / "a.mp4",
        [tiles] * 2,
        prepare=lambda s: s.set_display_rotation(degrees, hflip=hflip, vflip=vflip),
    )
    shown = np.rot90(tiles, degrees // 90)[:: -1 if vflip else 1, :: -1 if hflip else 1]
    np.testing.assert_allclose(loaded([path]).array[0, 0, 8::16, 8::16, 0], shown[8::16, 8::16], atol=6)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.avi", "mpeg4"), ("a.mpg", "mpeg2video"), ("a.mp4", "libx264")]
)
def test_frames_that_are_stored_out_of_order(tmp_path, name, codec):
    path = encode(tmp_path / name, ramp(40), codec=codec, options={"bf": "2"})
    np.testing.assert_allclose(loaded([path], (4, 8, 8, 1)).array[0, :, 0, 0, 0], [20, 60, 100, 140], atol=7)


def test_an_edit_list_hides_frames(tmp_path):
    whole = encode(tmp_path / "whole.mp4", ramp(60), codec="libx264", options={"g": "10"})
    found = loaded([remux(whole, tmp_path / "a.mp4", shift=36)], (4, 8, 8, 1)).array[0, :, 0, 0, 0]
    np.testing.assert_allclose(found, [156, 180, 204, 228], atol=6)
