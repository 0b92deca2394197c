"""Annotations, scans and logs that are damaged, or saved in unusual ways."""

import json

import nibabel
import numpy as np
import pytest
import toy_boxes
import toy_logs

from striate import StriateError, data
from striate.data.boxes import Box
from striate.data.formats import registry
from striate.data.formats.masks import COLOUR
from striate.data.outlines import Outlines
from striate.data.sources.boxes import labelme
from striate.data.sources.masks.class_names import read_class_names
from striate.text import listed

pytestmark = pytest.mark.filterwarnings("error")


def test_a_box_whose_area_would_overflow_is_refused(tmp_path):
    with pytest.raises(StriateError, match="four finite coordinates"):
        Box.checked("disc", [0, 0, 1e308, 1e308])
    circle = {"label": "disc", "shape_type": "circle", "points": [[4, 4], [1e308, -1e308]]}
    with pytest.raises(StriateError, match="two finite numbers"):
        labelme.read_boxes(toy_boxes.put(tmp_path / "a.json", json.dumps({"shapes": [circle]})))


def test_outlines_on_a_picture_of_an_impossible_size_are_refused():
    with pytest.raises(StriateError, match="it is 8x9, but the picture of its outlines is 8x1000"):
        Outlines((), (8, 10**30)).decode((8, 9), None)


def test_an_endless_number_is_no_class_code(tmp_path):
    toy_boxes.put(tmp_path / "class_dict.csv", f"car,{'9' * 5000}\ntree,2\n")
    assert read_class_names(tmp_path, [("class_dict.csv",)]) == ((2, "tree"),)


@pytest.mark.parametrize(
    "table",
    [
        "name,r,g,b\ncar,255,0,64\n",
        "B;G;R;Name\n064;0;255;car\n",
        "id,name,red,green,blue,note\n7,car,255.0,0.0,64.0,any kind\n",
        "car\t255\t0\t64\n",
    ],
)
def test_a_table_of_colours_is_read_by_its_headings(tmp_path, table):
    toy_boxes.put(tmp_path / "class_dict.csv", table)
    assert read_class_names(tmp_path, [("class_dict.csv",)]) == ((COLOUR | 0xFF0040, "car"),)


def test_a_misspelt_split_beside_masks_is_named(tmp_path):
    table = toy_boxes.put(tmp_path / "pairs.csv", "image,mask,split\na.png,b.png,tset\nc.png,d.png,train\n")
    with pytest.raises(StriateError, match="line 2: the split 'tset'"):
        data.read(table)


def test_a_nifti_header_cannot_claim_more_than_its_file_could_hold(tmp_path):
    image = nibabel.Nifti1Image(np.zeros((8, 9, 10), np.uint8), np.eye(4))
    image.header.set_data_shape((1000, 1000, 1000))
    (tmp_path / "scan.nii").write_bytes(image.header.binaryblock + bytes(1000))
    with pytest.raises(StriateError, match="cut off"):
        registry.header(tmp_path / "scan.nii")


def test_times_that_no_clock_shows_are_missing(tmp_path):
    log = toy_logs.log(400, episode=100)
    log.loc[[150, 250], "time"] = 1e308, -1e308
    log.to_csv(tmp_path / "log.csv", index=False)
    assert "left out 2 rows with no time" in data.read(tmp_path / "log.csv").notes


def test_a_message_cuts_an_endless_name_short():
    shown = listed(["a" * 5000 + ".png"])
    assert len(shown) < 250 and shown.endswith("a.png")
