"""Sound files come to the model's rate and channels, whatever they were saved as."""

import numpy as np
import pytest
import soundfile
from data_files import noise, save_picture
from sounds import RATE, save, write_glides

from striate import StriateError, data
from striate.data.formats import sound

ONE_SECOND = data.Preprocessing((RATE, 1), "silence", units="raw", rate=RATE)


def tone(hertz, rate, seconds=0.5):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def loaded(*paths, **options):
    return data.load(data.Samples(list(paths), names=[path.name for path in paths]), ONE_SECOND, **options)


def surveyed(folder, clips):
    return data.survey(data.Samples([save(folder / f"{n}.wav", *clip) for n, clip in enumerate(clips)]))


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype", "error"),
    [
        ("a.wav", 8000, 1, "PCM_16", 1e-4),
        ("a.WAV", 44100, 2, "PCM_24", 1e-4),
        ("a.wav", 96000, 6, "FLOAT", 1e-4),
        ("a.wav", 4000, 1, "PCM_U8", 0.01),
        ("a.flac", 22050, 2, None, 1e-4),
        ("a.aiff", 11025, 1, None, 1e-4),
        ("a.ogg", 48000, 2, None, 0.02),
        ("a.mp3", 44100, 1, None, 0.02),
    ],
)
def test_every_form_gives_the_same_samples(tmp_path, name, rate, channels, subtype, error):
    path = save(tmp_path / name, np.tile(tone(440, rate)[:, None], channels), rate, subtype=subtype)
    (samples,) = loaded(path).array[..., 0]
    assert abs(samples[:4000] - tone(440, RATE))[200:-200].max() < error
    assert not samples[4001:].any()


def test_what_is_too_high_for_the_rate_is_removed_and_not_folded(tmp_path):
    assert abs(loaded(save(tmp_path / "a.wav", tone(7000, 44100), 44100)).array[0, 200:3800]).max() < 1e-3


@pytest.mark.parametrize("suffix", ["mp3", "flac"])
def test_blocks_join_without_a_seam(tmp_path, monkeypatch, suffix):
    path = save(tmp_path / f"a.{suffix}", np.random.default_rng(0).normal(0, 0.1, 30_000), 16_000)
    whole = sound.beginning(path, 11_025, 10**6)
    monkeypatch.setattr(sound, "_BLOCK_VALUES", 1000)
    blocks = list(sound.steps(path, 11_025))
    assert len(blocks) > 10
    np.testing.assert_allclose(np.concatenate(blocks), whole, atol=1e-5)


def test_the_rate_keeps_what_the_sounds_hold(tmp_path):
    assert surveyed(tmp_path, [(tone(440, 44100), 44100)] * 3).rate == 16_000
    assert surveyed(tmp_path, [(tone(10_000, 44100), 44100)] * 3).rate == 32_000
    assert surveyed(tmp_path, [(tone(60_000, 192_000), 192_000)] * 3).rate == 192_000
    assert surveyed(tmp_path, [(tone(440, 44100), 44100), (tone(440, 8000), 8000)]).rate == 8000


def test_channels_are_kept_where_their_mean_would_lose_something(tmp_path):
    low, high = tone(440, RATE), tone(2000, RATE)
    pairs = {
        "alike": (low, 0.9 * low),
        "unlike": (low, high),
        "one side": (low, 0 * low),
        "opposed": (low, -low),
    }
    found = {
        name: surveyed(tmp_path, [(np.stack(pair, 1), RATE)] * 2).shape[1] for name, pair in pairs.items()
    }
    assert found == {"alike": 1, "unlike": 2, "one side": 2, "opposed": 2}
    assert surveyed(tmp_path, [(np.c_[low, high], RATE), (low, RATE)]).shape[1] == 1


def test_a_table_may_lie_beside_folders_of_folds(tmp_path):
    rows = ["slice_file_name,fold,class"]
    for number in range(8):
        save(tmp_path / f"audio/fold{number // 4}/{number}.wav", tone(440, RATE))
        rows.append(f"{number}.wav,{number // 4},{'ab'[number % 2]}")
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata/sounds.csv").write_text("\n".join(rows))
    for source in tmp_path, tmp_path / "metadata/sounds.csv":
        samples = data.read(source).splits["train"]
        assert samples.labels.tolist() == list("abababab") and all(path.is_file() for path in samples.items)


def test_the_window_holds_a_usual_clip_or_part_of_a_long_recording(tmp_path):
    assert RATE * 2 < surveyed(tmp_path, [(tone(440, RATE, n), RATE) for n in (1, 2)]).shape[0] < RATE * 2.5
    assert surveyed(tmp_path, [(tone(440, RATE, 30), RATE)]).shape == (5 * RATE, 1)


def test_sounds_lie_in_class_folders_or_are_named_in_a_table(tmp_path):
    paths = write_glides(tmp_path / "folders", 6)
    dataset = data.read(tmp_path / "folders")
    assert dataset.describe()[:2] == ["train: 6 sounds", "2 classes: falling (3), rising (3)"]

    for number, path in enumerate(paths):
        save(tmp_path / "listed/audio" / f"clip{number}.flac", soundfile.read(path)[0])
    rows = [f"clip{number},{path.parent.name}" for number, path in enumerate(paths)]
    (tmp_path / "listed/labels.csv").write_text("\n".join(["fname,label", *rows]))
    samples = data.read(tmp_path / "listed").splits["train"]
    assert [path.name for path in samples.items[:2]] == ["clip0.flac", "clip1.flac"]
    assert samples.labels[:2].tolist() == ["falling", "rising"]


def test_each_unreadable_file_is_named_with_its_reason(tmp_path):
    good = save(tmp_path / "good.wav", tone(440, RATE))
    save(tmp_path / "none.wav", np.zeros(0))
    save(tmp_path / "nan.wav", np.full(100, np.nan), subtype="FLOAT")
    save(tmp_path / "fast.wav", np.zeros(100), 2_000_000)
    save(tmp_path / "endless.wav", np.zeros(400_000), 1)
    save_picture(tmp_path / "picture.png", noise(8, 8))
    for name in "text.wav", "memo.m4a":
        (tmp_path / name).write_text("This is no sound at all.")
    reasons = {
        "none.wav": "holds no sound",
        "nan.wav": "NaN",
        "fast.wav": "past the limit",
        "endless.wav": "100 hours",
        "picture.png": "a picture, but the model takes sound",
        "text.wav": "not a readable sound file",
        "memo.m4a": "convert them to WAV",
    }
    result = loaded(good, *(tmp_path / name for name in reasons), skip=True)
    assert len(result) == 1
    assert all(reasons[name] in reason for _, name, reason in result.skipped), result.skipped


def test_a_model_of_anything_else_refuses_sound(tmp_path):
    samples = data.Samples([save(tmp_path / "a.wav", tone(440, RATE))])
    for shape in (8, 8, 1), (4000, 1):
        with pytest.raises(StriateError, match="a sound, but the model takes"):
            data.load(samples, data.Preprocessing(shape, units="raw"))
