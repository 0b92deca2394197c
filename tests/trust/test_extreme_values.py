"""Neither a fill value nor a huge offset hides what the other values show."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tifffile
from command_line import striate
from toy_masks import blobs, save, tiny_net

import striate as st
from striate import data
from striate.data import outliers

LABELS = np.arange(80) % 2
QUICK = {"model": "mlp", "epochs": 10}


def waves(seed, channels=1):
    noise = np.random.default_rng(seed).normal(0, 0.3, (len(LABELS), 24, channels))
    return noise + np.sin(np.arange(24) * np.where(LABELS, 0.4, 0.9)[:, None])[..., None]


def write_table(path, signals):
    pd.DataFrame(signals[..., 0]).add_prefix("x").assign(label=np.array(["a", "b"])[LABELS]).to_csv(
        path, index=False
    )


def write_ts(path, signals):
    lines = [
        ":".join([*(",".join(map(repr, channel)) for channel in signal.T.tolist()), "ab"[label]])
        for signal, label in zip(signals, LABELS, strict=True)
    ]
    path.write_text("\n".join(["@classLabel true a b", "@data", *lines]))


def exported(fitted, samples, folder):
    fitted.save(folder / "model.safetensors")
    assert striate("export", folder / "model.safetensors", "--out", folder / "model.onnx").status == 0
    return onnxruntime.InferenceSession(folder / "model.onnx").run(["probabilities"], {"samples": samples})[0]


@pytest.mark.parametrize("fill", [65535, -9999, 1e12])
def test_a_fill_value_in_training_is_clipped_and_named(fill, tmp_path):
    signals = waves(0).astype(np.float32)
    signals[6, 3] = fill
    with pytest.warns(UserWarning, match="sample 7"):
        fitted = st.Classifier(**QUICK).fit(signals, LABELS)
    assert fitted.score(waves(1), LABELS) == 1
    assert fitted.preprocessing_.std[0] == pytest.approx(waves(0).std(), rel=0.02)
    np.testing.assert_allclose(exported(fitted, signals, tmp_path), fitted.predict_proba(signals), atol=1e-4)


def test_an_absurd_value_in_training_is_named_and_spoils_nothing(tmp_path):
    signals = waves(0)
    signals[6, 3] = 9.97e36
    with pytest.raises(st.StriateError, match=r"sample 7 .*9\.97e\+36"):
        st.Classifier(**QUICK).fit(signals, LABELS)
    write_table(tmp_path / "table.csv", signals)
    with pytest.warns(UserWarning, match="skipped"):
        fitted = st.Classifier(**QUICK).fit(tmp_path / "table.csv")
    assert (fitted.predict(waves(1)) == np.array(["a", "b"])[LABELS]).all()


def found_in(signals):
    found = outliers.find(signals.astype(np.float32), np.arange(len(signals)))
    return found and found.rows.tolist()


def test_outliers_are_found_wherever_they_lie():
    everywhere, whole, glitches = waves(0, 2), waves(0, 2), waves(0, 2)
    everywhere[:, -2:, 1] = -999
    whole[0] = 65535
    glitches[[3, 9], 5, 0] = 4e5, 7e9
    assert found_in(everywhere) == list(range(80))
    assert found_in(whole) == [0]
    assert found_in(glitches) == [3, 9]


def test_loud_signals_and_telling_spikes_are_no_outliers():
    loud, spiked, sparse = waves(0), waves(0), np.zeros((80, 24, 1))
    loud[:3] *= 1000 * np.geomspace(0.001, 1, 24)[:, None]
    spiked[:, 4, 0] = np.where(LABELS, 500, 2000)
    sparse[5, 5] = 1
    assert not any(map(found_in, [waves(0), loud, spiked, sparse]))


def test_a_huge_offset_keeps_its_signal(tmp_path):
    training, test = 1e6 + 1e-3 * waves(0), 1e6 + 1e-3 * waves(1)
    fitted = st.Classifier(**QUICK).fit(training, LABELS)
    assert fitted.score(test, LABELS) == 1
    np.testing.assert_allclose(exported(fitted, test, tmp_path), fitted.predict_proba(test), atol=1e-4)
    assert st.load(tmp_path / "model.safetensors").score(test, LABELS) == 1


@pytest.mark.parametrize("form", ["csv", "ts", "frame", "integers", "unequal"])
def test_every_source_keeps_what_varies_beside_an_offset(form, tmp_path):
    signals = waves(0, 2 if form in ("ts", "unequal") else 1)
    far = signals.copy()
    far[..., 0] = 1e6 + 1e-3 * far[..., 0]
    write_table(tmp_path / "data.csv", far)
    write_ts(tmp_path / "data.ts", far)
    sources = {
        "frame": pd.DataFrame(far[..., 0]).add_prefix("x").assign(label=LABELS),
        "integers": np.rint(1000 * signals).astype(np.int64) + 10**12,
        "unequal": [far[0, :20], *far[1:]],
    }
    samples = data.read(sources.get(form, tmp_path / f"data.{form}")).splits["train"]
    preprocessing = data.Preprocessing.choose(data.survey(samples))
    loaded = data.load(samples, preprocessing).array
    scaled = preprocessing.fitted(loaded).scale(loaded)[:, :20]
    assert np.corrcoef(scaled[..., 0].ravel(), signals[:, :20, 0].ravel())[0, 1] > 0.9999


def stripes(seed):
    """Maps of 21x21 pixels, whose class is the width of their stripes."""
    noise = np.random.default_rng(seed).normal(0, 0.3, (len(LABELS), 21, 21))
    return noise + np.sin(np.arange(21) * np.where(LABELS, 0.3, 0.7)[:, None])[:, None]


def with_corners(maps, fill):
    """Each lacks a corner of another size, as the tiles of a survey do."""
    for number, each in enumerate(maps):
        each[: 2 + number % 5, : 3 + number % 4] = fill
    return maps


def write_tiffs(folder, maps, **options):
    paths = [folder / "ab"[label] / f"{number}.tif" for number, label in enumerate(LABELS)]
    for path, values in zip(paths, maps, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, values, **options)
    return paths


TIFF_VALUES = {
    "offset": lambda maps: 1e6 + 1e-3 * maps,
    "integer offset": lambda maps: (2e9 + 20 * maps).astype(np.int32),
    "fill": lambda maps: with_corners(maps.astype(np.float32), -9999),
    "least float": lambda maps: with_corners(maps.astype(np.float32), np.finfo(np.float32).min),
    "saturated": lambda maps: with_corners((100 + 20 * maps).astype(np.uint16), 65535),
    "offset and fill": lambda maps: with_corners(1e6 + 1e-3 * maps, -9999),
}


@pytest.mark.filterwarnings("ignore:values such as")
@pytest.mark.parametrize("kind", TIFF_VALUES)
def test_resized_tiffs_keep_what_varies_beside_an_offset_or_a_fill_value(kind, tmp_path):
    write_tiffs(tmp_path / "train", TIFF_VALUES[kind](stripes(0)))
    new = TIFF_VALUES[kind](stripes(1))
    paths = write_tiffs(tmp_path / "new", new)
    fitted = st.Classifier(**QUICK, size=12, refit=False).fit(tmp_path / "train")
    assert fitted.score(tmp_path / "new") == 1
    assert any("missing data" in warning for warning in fitted.warnings_) != kind.endswith("offset")
    given = new[..., None].astype(np.float64 if "offset" in kind else np.float32)
    np.testing.assert_allclose(exported(fitted, given, tmp_path), fitted.predict_proba(paths), atol=1e-3)


@pytest.mark.parametrize("marker", ["nan", "-9999", "-3.40282306e+38"])
def test_pixels_that_a_geotiff_declares_missing_become_the_median(marker, tmp_path):
    values = np.arange(12, dtype=np.float32).reshape(3, 4)
    values[0, 0] = np.finfo(np.float32).min if "e+" in marker else float(marker)
    tifffile.imwrite(tmp_path / "map.tif", values, extratags=[(42113, "s", 0, marker)])
    loaded = data.load(data.Samples([tmp_path / "map.tif"]), data.Preprocessing((3, 4, 1), units="raw"))
    assert loaded.array.ravel().tolist() == [6, *range(1, 12)]


def test_a_segmenter_sees_past_an_offset_and_a_fill_value(tmp_path):
    (tmp_path / "images").mkdir()
    for seed in range(12):
        pixels, classes = blobs((32, 32), seed)
        values = 1e6 + 1e-5 * pixels
        values[:3, :3], classes[:3, :3] = -9999, 0
        tifffile.imwrite(tmp_path / "images" / f"{seed}.tif", values)
        save(tmp_path / "masks" / f"{seed}.png", classes)
    with pytest.warns(UserWarning, match="values such as -9999"):
        fitted = st.Segmenter(tiny_net(3), epochs=8, lr=0.03, effort="quick", out=tmp_path / "run").fit(
            tmp_path
        )
    assert (fitted.predict([tmp_path / "images" / "11.tif"])[0] == classes).mean() > 0.95
    assert striate("export", tmp_path / "run", "--out", tmp_path / "model.onnx").status == 0
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert (session.run(["mask"], {"samples": values[None, ..., None]})[0] == classes).mean() > 0.95
