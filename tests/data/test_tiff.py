import numpy as np
import pytest
import tifffile
from data_files import loaded, noise, train_split
from PIL import Image

from striate import StriateError, data


def words(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 65536, shape, np.uint16)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def read(path):
    """The file's one sample, which must have the shape that its header promised."""
    (sample,) = loaded([path]).array
    assert data.survey(train_split([path])).shape == sample.shape
    return sample


@pytest.mark.parametrize("dtype", ["uint16", "int16", "int32", "float16", "float32", "float64", ">u2"])
@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd"])
def test_every_depth_keeps_its_values(path, dtype, compression):
    values = (words(9, 11) % 2000).astype(dtype)
    tifffile.imwrite(path, values, compression=compression)
    np.testing.assert_array_equal(read(path)[..., 0], values)


@pytest.mark.parametrize("bands", [2, 3, 4, 13])
@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_bands_are_channels(path, bands, planar):
    values = words(9, 11, bands)
    stored = values if planar == "contig" else np.moveaxis(values, -1, 0)
    tifffile.imwrite(path, stored, photometric="minisblack", planarconfig=planar)
    np.testing.assert_array_equal(read(path), values)


@pytest.mark.parametrize("writer", ["at once", "page by page", "Pillow"])
def test_pages_are_the_depth_of_a_volume(path, writer):
    pages = noise(3, 9, 11)
    if writer == "at once":
        tifffile.imwrite(path, pages, photometric="minisblack")
    elif writer == "page by page":
        for page in pages:
            tifffile.imwrite(path, page, append=True)
    else:
        first, *others = map(Image.fromarray, pages)
        first.save(path, save_all=True, append_images=others)
    np.testing.assert_array_equal(read(path)[..., 0], pages)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_named_axes_tell_channels_from_slices(path, kind):
    values = words(5, 2, 9, 11)
    tifffile.imwrite(path, values, metadata={"axes": "ZCYX"}, **{kind: True})
    np.testing.assert_array_equal(read(path), np.moveaxis(values, 1, -1))
    tifffile.imwrite(path, values[0], metadata={"axes": "CYX"}, **{kind: True})
    np.testing.assert_array_equal(read(path), np.moveaxis(values[0], 0, -1))


@pytest.mark.parametrize("form", ["marked", "unmarked", "thumbnail first", "pyramid"])
def test_reduced_copies_are_no_pages(path, form):
    values = words(32, 48)
    with tifffile.TiffWriter(path) as tiff:
        if form == "thumbnail first":
            tiff.write(noise(8, 12, 3), subfiletype=1)
        tiff.write(values, subifds=1 if form == "pyramid" else None)
        tiff.write(values[::2, ::2], subfiletype=0 if form == "unmarked" else 1)
    np.testing.assert_array_equal(read(path)[..., 0], values)


def test_pages_of_different_sizes_are_refused(path):
    for shape in (20, 20), (20, 24):
        tifffile.imwrite(path, noise(*shape), append=True)
    with pytest.raises(StriateError, match="pages differ"):
        loaded([path])


def test_min_is_white_is_turned_over(path):
    for values, top in (noise(9, 11), 255), (words(9, 11), 65535):
        tifffile.imwrite(path, values, photometric="miniswhite")
        np.testing.assert_array_equal(read(path)[..., 0], top - values)


def test_a_palette_gives_its_colours(path):
    indices, colours = noise(9, 11), noise(3, 256, seed=1)
    tifffile.imwrite(path, indices, colormap=colours.astype(np.uint16) * 257)
    np.testing.assert_array_equal(read(path), colours.T[indices])


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("1", None), ("L", "tiff_lzw"), ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("YCbCr", None),
     ("CMYK", None), ("P", None), ("RGBA", "tiff_adobe_deflate"), ("LA", None)],
)  # fmt: skip
def test_what_pillow_writes_reads_as_pillow_shows_it(path, mode, compression):
    if (mode, compression) == ("YCbCr", None) and int(Image.__version__.split(".")[0]) < 13:
        pytest.skip("before version 13, Pillow cannot read this file of its own")
    Image.fromarray(noise(4, 4, 3)).resize((32, 16)).convert(mode).save(path, compression=compression)
    with Image.open(path) as picture:
        expected = np.asarray(picture.convert("RGB"))
    np.testing.assert_allclose(loaded([path], (16, 32, 3)).array[0], expected, atol=2)
    read(path)


def test_alpha_is_transparency_and_another_extra_sample_is_a_band(path):
    values = np.full((9, 11, 4), (100, 0, 0, 128), np.uint8)
    for extra, expected in [("unassalpha", [177, 127, 127]), ("assocalpha", [227, 127, 127])]:
        tifffile.imwrite(path, values, photometric="rgb", extrasamples=[extra])
        assert read(path)[0, 0].tolist() == expected
    tifffile.imwrite(path, values, photometric="rgb", extrasamples=["unspecified"])
    np.testing.assert_array_equal(read(path), values)


@pytest.mark.parametrize("pages", [1, 5])
@pytest.mark.parametrize("kept", [0.05, 0.5, 0.9])
def test_a_file_that_is_cut_off_is_refused(path, pages, kept):
    for seed in range(pages):
        tifffile.imwrite(path, words(30, 40, seed=seed), append=True, compression="zlib")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(StriateError):
        loaded([path])


def test_a_model_of_single_pages_refuses_a_stack(path):
    tifffile.imwrite(path, noise(5, 9, 11))
    with pytest.raises(StriateError, match="volumes of 5x9x11x1"):
        loaded([path], (9, 11, 1))
