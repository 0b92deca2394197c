"""A preprocessing record of format 1 loads what release 0.1.0 loaded, which `version1.npz` holds."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from clips import encode
from data_files import noise, save_picture

from striate import data

RECORDS = {
    "colour": {"shape": [6, 8, 3]},
    "grey": {"shape": [10, 10, 1], "resize": "pad", "margin": 1, "units": "fractions"},
    "cropped": {"shape": [6, 6, 3], "resize": "crop", "filter": "bicubic", "crop_fraction": 0.875},
    "clip": {"shape": [4, 6, 6, 3]},
    "signal": {"shape": [12, 2], "units": "raw"},
}


def samples(kind, folder):
    """Those that are now read differently."""
    if kind == "signal":
        return [noise(length, 2) / 7 for length in (3, 12, 500)]
    if kind == "clip":
        tiles = [noise(2, 3, seed=seed).repeat(16, 0).repeat(16, 1) for seed in range(8)]
        uneven = encode(folder / "uneven.mp4", tiles, times=[0, 1, 2, 3, 4, 5, 60, 120])
        mirrored = encode(
            folder / "mirror.mp4", tiles, prepare=lambda s: s.set_display_rotation(0, hflip=True)
        )
        return [uneven, mirrored]
    words = noise(9, 11, 3).astype(np.uint16) * 200
    glyph = np.dstack([np.full((9, 11, 3), 250, np.uint8), noise(9, 11)])
    imagecodecs.imwrite(folder / "deep.png", words)
    tifffile.imwrite(folder / "faint.tif", words[..., 0] // 20)
    tifffile.imwrite(folder / "pages.tif", noise(5, 9, 11))
    tifffile.imwrite(folder / "floats.tif", noise(9, 11) / np.float32(255))
    save_picture(folder / "glyph.png", glyph)
    return [*sorted(folder.iterdir()), glyph, noise(9, 11, 3) / 255]


def load(kind, folder):
    return data.load(data.Samples(samples(kind, folder)), data.Preprocessing.from_json(RECORDS[kind])).array


@pytest.mark.parametrize("kind", RECORDS)
def test_the_same_samples_come_out(tmp_path, kind):
    with np.load(Path(__file__).with_name("version1.npz")) as recorded:
        # Another build of the video encoder may round differently.
        np.testing.assert_allclose(load(kind, tmp_path), recorded[kind], atol=4 if kind == "clip" else 1e-5)


def test_the_record_is_written_back_in_its_own_format():
    record = data.Preprocessing.from_json(RECORDS["grey"])
    assert "version" not in record.to_json()
    assert data.Preprocessing.from_json(record.to_json()) == record
