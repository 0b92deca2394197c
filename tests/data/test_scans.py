"""NIfTI, DICOM and TIFF stacks: their orientation and spacing, read and written."""

import itertools

import nibabel
import numpy as np
import pydicom
import pytest
import tifffile

from striate import StriateError, data
from striate.data.formats import dicom, masks, nifti, registry, tiff_geometry

UPRIGHT = np.random.default_rng(0).integers(0, 200, (5, 6, 7)).astype(np.int16)
SPACING = (3.0, 0.5, 0.75)
# From an upright index to NIfTI's right, front and head
AFFINE = np.array([[0, 0, -0.75, 9], [0, -0.5, 0, 4], [3, 0, 0, -7], [0, 0, 0, 1]])
ORIENTATIONS = [
    np.c_[order, signs]
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def scene_of(path, rank=3):
    (scene,) = data.load(data.Samples([path]), data.Tiling((*[4] * rank, 1), units="raw")).array
    return scene


def write_series(folder, stored, affine, names=None, **tags):
    """`affine` takes (slice, row, column) to NIfTI's axes."""
    folder.mkdir(parents=True)
    patient = np.diag([-1, -1, 1, 1]) @ affine
    steps = np.linalg.norm(patient[:3, :3], axis=0)
    for number, values in enumerate(stored):
        file = pydicom.Dataset()
        file.SOPClassUID, file.SeriesInstanceUID = pydicom.uid.CTImageStorage, "1.2.3"
        file.set_pixel_data((2 * (values + 1000)).astype(np.uint16), "MONOCHROME2", 16)
        file.RescaleSlope, file.RescaleIntercept, file.PixelSpacing = 0.5, -1000, steps[1:].tolist()
        file.ImagePositionPatient = (patient @ [number, 0, 0, 1])[:3].tolist()
        file.ImageOrientationPatient = [*patient[:3, 2] / steps[2], *patient[:3, 1] / steps[1]]
        file.update(tags)
        file.save_as(folder / (names or "{}.dcm").format(number * 11 % 13), enforce_file_format=True)
    return dicom.as_series(folder)


def test_a_volume_reads_the_same_in_every_orientation_and_its_mask_is_written_in_that_one(tmp_path):
    for orientation in ORIENTATIONS:
        image = nibabel.Nifti1Image(UPRIGHT, AFFINE).as_reoriented(orientation)
        nibabel.save(image, path := tmp_path / "scan.nii.gz")
        scene = scene_of(path)
        np.testing.assert_array_equal(scene.pixels[..., 0], UPRIGHT)
        assert scene.spacing == SPACING
        nifti.write_like(tmp_path / "mask.nii.gz", UPRIGHT.astype(np.uint8), path)
        mask = nibabel.load(tmp_path / "mask.nii.gz")
        np.testing.assert_array_equal(mask.dataobj, image.dataobj)
        np.testing.assert_array_equal(mask.affine, image.affine)


@pytest.mark.parametrize("orientation", ORIENTATIONS[::5])
def test_a_dicom_series_reads_as_the_same_volume_and_its_mask_lies_on_it(tmp_path, orientation):
    image = nibabel.Nifti1Image(UPRIGHT, AFFINE).as_reoriented(orientation)
    series = write_series(tmp_path / "scan", np.asarray(image.dataobj), image.affine)
    scene = scene_of(series)
    np.testing.assert_array_equal(scene.pixels[..., 0], UPRIGHT)
    assert scene.spacing == pytest.approx(SPACING)
    for name, mask in dicom.mask_files(UPRIGHT, series).items():
        scan = pydicom.dcmread(tmp_path / "scan" / name)
        np.testing.assert_array_equal(mask.pixel_array, scan.pixel_array / 2 - 1000)
        assert mask.ImagePositionPatient == scan.ImagePositionPatient


def test_series_and_volumes_serve_a_classifier(tmp_path):
    write_series(tmp_path / "ill/ann", UPRIGHT, AFFINE, names="IM{:04}")
    (tmp_path / "well").mkdir()
    nibabel.save(
        nibabel.Nifti2Image(UPRIGHT, AFFINE).as_reoriented(ORIENTATIONS[29]), tmp_path / "well/bob.nii"
    )
    samples = data.read(tmp_path).splits["train"]
    loaded = data.load(samples, data.Preprocessing.choose(data.survey(samples)))
    assert samples.labels.tolist() == ["ill", "well"]
    np.testing.assert_array_equal(loaded.array[..., 0], [UPRIGHT, UPRIGHT])


def test_a_missing_slice_is_named_and_a_lone_slice_is_a_picture(tmp_path):
    series = write_series(tmp_path / "scan", UPRIGHT, AFFINE)
    np.testing.assert_array_equal(scene_of(tmp_path / "scan/0.dcm", 2).pixels[..., 0], UPRIGHT[0])
    (tmp_path / "scan/9.dcm").unlink()
    with pytest.raises(StriateError, match="3 to 6 mm apart, so some are missing"):
        scene_of(series)


def test_a_mask_saved_as_a_bare_array_shares_its_scans_orientation(tmp_path):
    image = nibabel.Nifti1Image(UPRIGHT, AFFINE).as_reoriented(ORIENTATIONS[21])
    nibabel.save(image, tmp_path / "scan.nii")
    nibabel.save(nibabel.Nifti1Image(np.asarray(image.dataobj), np.eye(4)), tmp_path / "mask.nii")
    np.testing.assert_array_equal(masks.read_codes(tmp_path / "mask.nii", 3, tmp_path / "scan.nii"), UPRIGHT)


@pytest.mark.parametrize("length", [0, 100, 400])
def test_a_cut_off_volume_is_an_unreadable_sample(tmp_path, length):
    (tmp_path / "scan.nii").write_bytes(nibabel.Nifti1Image(UPRIGHT, AFFINE).to_bytes()[:length])
    with pytest.raises(StriateError, match=r"empty|damaged"):
        scene_of(tmp_path / "scan.nii")


def test_a_volume_past_the_limit_is_refused_by_its_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((4000, 4000, 4000))
    (tmp_path / "scan.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(StriateError, match="past the limit"):
        scene_of(tmp_path / "scan.nii")


@pytest.mark.parametrize(
    "options",
    [
        {
            "imagej": True,
            "resolution": (1 / 750, 1 / 500),
            "metadata": {"spacing": 3000, "unit": "um", "axes": "ZYX"},
        },
        {
            "ome": True,
            "metadata": {"axes": "ZYX", "PhysicalSizeZ": 3000, "PhysicalSizeY": 500, "PhysicalSizeX": 750},
        },
    ],
)
def test_a_stacks_spacing_is_read_resampled_to_and_written(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "stack.tif", UPRIGHT.astype(np.uint16), **options)
    tiling = data.Tiling((4, 4, 4, 1), units="raw", spacing=(1.5, 0.5, 0.75))
    assert data.load(data.Samples([path]), tiling).array[0].shape == (10, 6, 7)
    tiff_geometry.write_like(tmp_path / "mask.tif", UPRIGHT.astype(np.uint8), 3, path, None)
    assert registry.header(tmp_path / "mask.tif").spacing == pytest.approx(SPACING)


def test_a_maps_mask_keeps_its_place_on_the_earth(tmp_path):
    tags = [
        (33550, "d", 3, (0.5, 0.5, 0)),
        (33922, "d", 6, (0, 0, 0, 4e5, 5e6, 0)),
        (34737, "s", 0, "WGS 84|"),
    ]
    tifffile.imwrite(tmp_path / "map.tif", UPRIGHT[0], extratags=tags)
    tiff_geometry.write_like(
        tmp_path / "mask.tif", UPRIGHT[0].astype(np.uint8), 2, tmp_path / "map.tif", None
    )
    with tifffile.TiffFile(tmp_path / "mask.tif") as mask:
        assert [mask.pages[0].tags[code].value for code, *_ in tags] == [value for *_, value in tags]
