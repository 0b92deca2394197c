"""Nothing in a sample is thrown away unasked, and no sample changes another's answer."""

import json
import os
import struct
import time

import imagecodecs
import numpy as np
import pytest
import tifffile
from clips import encode, ramp, remux
from command_line import striate
from data_files import loaded, noise, save_picture
from PIL import Image
from toy_data import NAMES, bars, small_net, write_folders

import striate as st
from striate import data

QUICK = ("--model", "mlp", "--epochs", 20)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/decoded"


def write_classes(root, suffix, save):
    """Two classes, which differ in whether the middle of a noisy mask is set."""
    random = np.random.default_rng(0)
    for split, count in ("train", 40), ("test", 10):
        for number in range(count):
            mask = random.random((8, 8)) < 0.3
            mask[2:6, 2:6] = number % 2
            path = root / split / NAMES[number % 2] / f"{number}{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            save(path, mask)
    return root


def on_page_two(path, mask):
    blank = Image.new("L", (8, 8))
    blank.save(path, save_all=True, append_images=[Image.fromarray(mask * np.uint8(200)), blank])


def in_ink(level):
    return lambda path, mask: save_picture(path, np.uint8(np.dstack([np.full((8, 8), level), 255 * mask])))


FORMS = {
    "16 bits of 100 to 125 counts": (
        ".tif",
        lambda path, mask: tifffile.imwrite(path, np.uint16(100 + 25 * mask)),
    ),
    "the lowest of 16 bits, in colour": (
        ".png",
        lambda path, mask: imagecodecs.imwrite(path, np.uint16(2048 + np.dstack([mask] * 3))),
    ),
    "floats from 20 to 35": (".tif", lambda path, mask: tifffile.imwrite(path, np.float32(20 + 15 * mask))),
    "the class on page 2": (".tif", on_page_two),
    "the class in band 6": (
        ".tif",
        lambda path, mask: tifffile.imwrite(
            path,
            np.uint16(np.dstack([0 * mask] * 5 + [mask])),
            photometric="minisblack",
            planarconfig="contig",
        ),
    ),
    "white on transparency": (".png", in_ink(255)),
    "JPEG 2000": (".jp2", lambda path, mask: save_picture(path, mask * np.uint8(200))),
}


@pytest.mark.parametrize("form", FORMS)
def test_what_the_file_holds_reaches_the_network(tmp_path, form):
    result = striate("train", write_classes(tmp_path / "data", *FORMS[form]), *QUICK, "--json").json
    assert (result["accuracy"], result["samples"]) == (1, 10)


def test_twelve_bits_in_sixteen_keep_their_grey_levels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.arange(4096, dtype=np.uint16).reshape(64, 64))
    assert len(np.unique(loaded([tmp_path / "a.tif"]).array)) == 4096


def test_long_signals_keep_their_frequencies():
    labels, seconds = np.arange(4) % 2, np.arange(160_000) / 16_000
    tones = np.sin(2 * np.pi * np.array([3000, 5000])[labels, None] * seconds)
    for signals in tones, [tone[: 160_000 - 20_000 * n] for n, tone in enumerate(tones)]:
        array = loaded(signals).array[..., 0]
        peaks = np.abs(np.fft.rfft(array)).argmax(1) / array.shape[1] * 16_000
        np.testing.assert_allclose(peaks, [3000, 5000, 3000, 5000], atol=1)


def test_a_mirrored_clip_is_read_as_a_player_shows_it(tmp_path):
    frame = np.zeros((32, 48), np.uint8)
    frame[:16, :16] = 255
    path = encode(tmp_path / "a.mp4", [frame] * 2, prepare=lambda s: s.set_display_rotation(0, hflip=True))
    assert (loaded([path]).array[0, 0, ::31, ::47, 0] > 128).tolist() == [[False, True], [False, False]]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_frames_are_spread_over_time_and_not_by_number(tmp_path, name):
    frames = [np.full((32, 48), value, np.uint8) for value in [0] * 30 + [255] * 9]
    path = encode(tmp_path / name, frames, times=[*range(30), *range(30, 300, 30)])
    assert (loaded([path]).array[0, :, 0, 0, 0] < 128).sum() == 2


@pytest.mark.parametrize(("first", "count"), [(30, 30), (21, 39), (0, 30), (20, 21)])
def test_a_clip_that_an_edit_list_trims_loads(tmp_path, first, count):
    path = encode(tmp_path / "a.mp4", ramp(60), options={"g": "10", "sc_threshold": "1000000000"})
    content = bytearray(path.read_bytes())
    milliseconds, ticks = count * 1000 // 30, first * 512
    struct.pack_into(">II", content, content.index(b"elst") + 12, milliseconds, ticks)
    path.write_bytes(content)
    found = loaded([path], (3, 8, 8, 1)).array[0, :, 0, 0, 0]
    np.testing.assert_allclose(found, 4 * (first + np.array([1, 3, 5]) * count // 6), atol=4)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_clip_cut_at_an_open_group_of_pictures_loads(tmp_path, name):
    options = {"x264-params": "open-gop=1:keyint=30:min-keyint=30:bframes=3:b-adapt=0:scenecut=0"}
    whole = encode(tmp_path / "whole.mp4", ramp(60), codec="libx264", options=options)
    found = loaded([remux(whole, tmp_path / name, first_key=1)], (30, 8, 8, 1)).array[0, :, 0, 0, 0]
    np.testing.assert_allclose(found, 4 * np.arange(30, 60), atol=6)


@pytest.mark.parametrize(
    ("broken", "cause"), [(np.arange(30) % 5 > 1, "18 of the 30"), (np.arange(30) >= 20, "class cow")]
)
def test_losing_most_files_or_a_class_is_an_error(tmp_path, broken, cause):
    images, labels = bars(30)
    for path in np.array(write_folders(tmp_path / "data", images, NAMES[labels]))[broken]:
        path.write_bytes(b"no picture")
    assert striate("train", tmp_path / "data", *QUICK).refused(cause)


def test_damage_to_the_decoded_cache_is_noticed(tmp_path, cache):
    images, labels = bars(30)
    write_folders(tmp_path / "data", images, NAMES[labels])
    loaded(tmp_path / "data", cache=True)
    with next(cache.iterdir()).open("r+b") as file:
        file.write(bytes(640))
    np.testing.assert_array_equal(loaded(tmp_path / "data", cache=True).array, images)


def test_decoded_copies_expire_and_can_be_cleared(tmp_path, cache):
    loaded([save_picture(tmp_path / "private.png")], cache=True)
    (old,), then = cache.iterdir(), time.time() - 8 * 24 * 3600
    os.utime(old, (then, then))
    loaded([save_picture(tmp_path / "other.png")], cache=True)
    assert not old.exists()
    assert data.clear_cache() > 0 and not list(cache.iterdir())


def predicted_rows(classifier, tmp_path, samples):
    """What the command says of each sample. Its status tells of error rows, and so is not looked at."""
    classifier.save(tmp_path / "model.safetensors")
    np.save(tmp_path / "new.npy", samples)
    result = striate("predict", tmp_path / "model.safetensors", tmp_path / "new.npy", "--json")
    return [json.loads(line) for line in result.out.splitlines()]


@pytest.mark.parametrize("stray", [20.5, 3, 300, -70, 9.97e36])
def test_one_stray_pixel_changes_no_other_answer(tmp_path, stray):
    images, labels = bars()
    floats = images / 255
    classifier = st.Classifier(small_net(), epochs=2).fit(floats, labels)
    before = predicted_rows(classifier, tmp_path, floats)
    floats[0, 0, 0] = stray
    first, *others = predicted_rows(classifier, tmp_path, floats)
    assert others == before[1:] and first["error"]


def test_a_dark_picture_is_read_alike_alone_and_among_others():
    images, labels = bars()
    classifier = st.Classifier(small_net(), epochs=2).fit(images.astype(float), labels)
    pair = np.stack([noise(8, 8, 1) % 2, images[0]]).astype(float)
    np.testing.assert_allclose(
        classifier.predict_proba(pair[:1])[0], classifier.predict_proba(pair)[0], atol=1e-5
    )


def waves(lengths):
    random = np.random.default_rng(0)
    return [np.sin(np.arange(n) * (1 + row % 2)) + random.normal(0, 0.1, n) for row, n in enumerate(lengths)]


def test_signals_on_another_scale_get_error_rows(tmp_path):
    signals = np.stack(waves([40] * 30))
    classifier = st.Classifier("mlp", epochs=2).fit(signals, np.arange(30) % 2)
    new = signals[:6] * np.array([1, 1.5, 9.81, 1 / 9.81, 1, 1])[:, None]
    new[4] += 273
    new[5, 7] = 9.97e36
    rows = predicted_rows(classifier, tmp_path, new)
    assert [number for number, row in enumerate(rows) if row.get("error")] == [2, 3, 4, 5]


def test_a_signal_of_a_far_other_length_is_refused():
    classifier = st.Classifier("mlp", epochs=2).fit(waves(range(7, 27)), np.arange(20) % 2)
    assert len(classifier.predict(waves([5, 29]))) == 2
    with pytest.raises(st.StriateError, match="50,000 steps"):
        classifier.predict(waves([50_000]))


def test_an_absurd_size_is_refused_at_once():
    with pytest.raises(st.StriateError, match="past the limit"):
        data.Preprocessing((20_000, 20_000, 1))
    assert striate("train", "--size", "20000x20000").refused("past the limit")


def test_a_large_array_that_is_saved_again_does_not_change_a_run(tmp_path):
    """Had the run mapped the user's own file, a shorter one in its place would end the process."""
    stored = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (33_000, 64, 64, 1))
    array = loaded(tmp_path / "x.npy", (64, 64, 1)).array
    stored[-1] = 7
    stored.flush()
    assert not array[-1].any()
