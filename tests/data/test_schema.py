import json

import numpy as np
import pytest
from data_files import noise, train_split

from striate import StriateError, data

TABLE = "id,patient,kind,t1,t2,t3\na,1,x,1,2,3\nb,1,y,4,5,6\nc,2,x,7,8,9\n"


@pytest.fixture
def schema(tmp_path):
    (tmp_path / "train.csv").write_text(TABLE)
    return data.read(tmp_path / "train.csv").schema


def test_a_schema_survives_json(schema):
    assert (schema.labels, schema.values, schema.group) == (("kind",), ("t1", "t2", "t3"), "patient")
    assert data.Schema.from_json(json.loads(json.dumps(schema.to_json()))) == schema


@pytest.mark.parametrize(
    "change",
    [{"x": 1}, {"labels": "a"}, {"values": [1]}, {"shape": [0, 1]}, {"layout": []}, {"group_pattern": "("}],
)
def test_a_damaged_schema_is_refused(schema, change):
    with pytest.raises(StriateError, match="damaged"):
        data.Schema.from_json(schema.to_json() | change)


@pytest.mark.parametrize(
    "text", ["T 3,age,Kind,t_1,t2\n3,50,x,1,2\n", "x,1,2,3\ny,4,5,6\n", "label,kind,t1,t2,t3\nz,x,1,2,3\n"]
)
def test_later_tables_are_read_by_it(tmp_path, schema, text):
    (tmp_path / "new.csv").write_text(text)
    samples = train_split(tmp_path / "new.csv", schema=schema)
    assert (samples.items[0, :, 0].tolist(), samples.labels[0]) == ([1, 2, 3], "x")


def test_longer_rows_are_not_cut_short(tmp_path, schema):
    (tmp_path / "new.csv").write_text("kind,t1,t2,t3,t4\nx,1,2,3,4\n")
    with pytest.raises(StriateError, match=r"longer.*t4"):
        train_split(tmp_path / "new.csv", schema=schema)


def test_a_layout_is_remembered_where_the_shape_cannot_tell():
    array = noise(4, 6, 6).astype(float)
    schema = data.read(array, hints=data.Hints(layout="channels-first")).schema
    np.testing.assert_array_equal(train_split(array, schema=schema).items, array.transpose(0, 2, 1))


def test_tags_stay_tags_in_rows_that_happen_to_be_one_hot(tmp_path):
    (tmp_path / "a.csv").write_text("file,rust,mould\na.png,1,1\nb.png,0,1\n")
    (tmp_path / "b.csv").write_text("file,mould,rust\nb.png,1,0\n")
    schema = data.read(tmp_path / "a.csv").schema
    assert train_split(tmp_path / "b.csv", schema=schema).labels.tolist() == [[0, 1]]
