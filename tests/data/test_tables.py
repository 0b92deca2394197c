import numpy as np
import openpyxl
import pytest
from data_files import loaded, noise, save_pictures, train_split

from striate import StriateError, data

SIGNALS = "label,t1,t2,t3\n1,0.5,1.5,-2\n2,3,4.25,5\n1,6,7,8.5\n"
VALUES = [[0.5, 1.5, -2], [3, 4.25, 5], [6, 7, 8.5]]
FILES = "filename,label\n007.png,1\n008.png,2\n009.png,1\n"
SAVED_AS = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "capitals": lambda text: text.replace("label", "Label").replace("filename", "File Name"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
    "title": lambda text: "My data\n" + text,
    "padded title": lambda text: "My data,,,\nExported,2024-01-01,,\n,,,\n" + text,
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "quotes": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "no header": lambda text: text.partition("\n")[2],
    "title and no header": lambda text: "My data\n" + text.partition("\n")[2],
    "units": lambda text: text.replace("\n", "\n,mV,mV,mV\n" if "t1" in text else "\n", 1),
    "group names": lambda text: "About,Measured,Measured,Measured\n" * ("t1" in text) + text,
    "code fence": lambda text: f"```csv\n{text}```\n",
    "totals": lambda text: text + "Total,9.5,12.75,11.5\n",
    "bars": lambda text: text.replace(",", "|"),
    "spaces": lambda text: text.replace(",", "  "),
    "commented header": lambda text: "# " + text,
    "header twice": lambda text: text + text.partition("\n")[0],
    "pandas index": lambda text: "".join(
        f"{n - 1 if n else ''},{row}\n" for n, row in enumerate(text.split())
    ),
}


@pytest.fixture
def table(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, table, form):
    signals = train_split(table(SAVED_AS[form](SIGNALS)))
    assert (signals.items[..., 0].tolist(), signals.labels.tolist()) == (VALUES, [1, 2, 1])
    paths = save_pictures(tmp_path, "007.png", "008.png", "009.png")
    files = train_split(table(SAVED_AS[form](FILES)))
    assert (files.items, files.labels.tolist()) == (paths, [1, 2, 1])


@pytest.mark.parametrize(
    "text",
    [
        "1;0,5;1,5;-2\n2;3;4,25;5\n1;6;7;8,5\n",
        "  1.0000000e+00   0.5  1.5 -2\n  2.0000000e+00   3  4.25 5\n  1.0000000e+00   6  7 8.5\n",
        "0.5,1.5,-2,1.0\n3,4.25,5,2.0\n6,7,8.5,1.0\n",
        "kind,t1,t2,t3\n1,0.5,1.5,-2\n2,3,4.25,5\n1,6,7,8.5\n",
        "id,age,t1,t2,t3,Target\na,30,0.5,1.5,-2,1\nb,41,3,4.25,5,2\nc,52,6,7,8.5,1\n",
        "t3,label,t1,t2\n-2,1,0.5,1.5\n5,2,3,4.25\n8.5,1,6,7\n",
        "1,0.5,1.5,\N{MINUS SIGN}2\n2,3,4.25,5\n1,6,7,8.5\n",
        "0,1,2,3\n1,0.5,1.5,-2\n2,3,4.25,5\n1,6,7,8.5\n",
    ],
)
def test_other_tables_of_signals(table, text):
    signals = train_split(table(text))
    assert (signals.items[..., 0].tolist(), signals.labels.tolist()) == (VALUES, [1, 2, 1])


@pytest.mark.parametrize("header", ["", "id,label\n", "photo,species\n"])
@pytest.mark.parametrize("folder", ["", "images/"])
def test_a_name_with_no_suffix_or_folder_finds_its_file(tmp_path, table, header, folder):
    paths = save_pictures(tmp_path, f"{folder}007.png", f"{folder}7.JPG", f"{folder}8.png")
    table(header + "007,1\n7,0\n8,1\n")
    samples = train_split(tmp_path)
    assert (samples.items, samples.labels.tolist()) == (paths, [1, 0, 1])


def test_paths_from_another_machine_and_missing_files(tmp_path, table):
    paths = save_pictures(tmp_path, "ant/a.png", "bee/b.png")
    path = table("path,class\nC:\\Users\\me\\ant\\A.PNG,x\n/home/me/bee/b.png,y\nant/b.png,z\n")
    assert train_split(path).items[:2] == paths
    result = loaded(path, skip=True)
    assert (result.names, result.skipped) == (
        ["A.PNG", "b.png", "ant/b.png"],
        [(2, "ant/b.png", "No such file")],
    )


def test_train_and_test_tables_find_their_own_files_of_the_same_name(tmp_path, table):
    paths = save_pictures(tmp_path, "train/1.png", "train/2.png", "test/1.png")
    table("id,label\n1,a\n2,b\n", "train.csv"), table("id\n1\n", "test.csv")
    table("id,label\n1,a\n", "sample_submission.csv")
    splits = data.read(tmp_path).splits
    assert splits["train"].items + splits["test"].items == paths
    assert splits["test"].labels is None


def test_a_split_column_is_obeyed(table):
    splits = data.read(table("split,label,t1,t2\ntest,a,1,2\nTrain,b,3,4\ntrain,a,5,6\n")).splits
    assert {name: part.labels.tolist() for name, part in splits.items()} == {
        "train": ["b", "a"],
        "test": ["a"],
    }


@pytest.mark.parametrize("named", [True, False])
def test_kaggles_digits_and_their_unlabelled_test_file(tmp_path, named):
    images, labels = noise(12, 8, 8, 1), np.arange(12) % 3
    header = ",".join(f"pixel{n}" for n in range(64)) * named
    rows = images.reshape(12, 64)
    options = {"fmt": "%d", "delimiter": ",", "comments": ""}
    np.savetxt(tmp_path / "train.csv", np.c_[labels, rows], header="label," * named + header, **options)
    np.savetxt(tmp_path / "test.csv", rows, header=header, **options)
    result = loaded(tmp_path)
    assert result.array.dtype == np.uint8
    np.testing.assert_array_equal(result.array, images)
    np.testing.assert_array_equal(result.labels, labels)
    assert data.read(tmp_path).for_evaluation()[0] == "train"
    for name in ("train.csv", "test.csv"):
        (inputs,) = data.read_inputs([tmp_path / name], hints=data.Hints(expected=(8, 8, 1)))
        np.testing.assert_array_equal(inputs.items, images)
        assert inputs.name(0) == "1"
    assert train_split(tmp_path / "train.csv", shape=(64, 1)).items.shape == (12, 64, 1)


def test_a_bad_row_to_predict_spoils_only_itself(table):
    path = table("id,t1,t2,t3\na,1,2,3\nb,1,oops,3\nc,1,2\nd,4,5,6\n")
    (samples,) = data.read_inputs([path], hints=data.Hints(expected=(3, 1)))
    result = data.load(samples, data.Preprocessing((3, 1), units="raw"), skip=True)
    assert [name for _, name, _ in result.skipped] == ["b", "c"]
    assert result.array[..., 0].tolist() == [[1, 2, 3], [4, 5, 6]]


def test_ucr_pads_short_signals_with_nan(table):
    samples = train_split(table("1\t1.5\t2\t3\n2\t4\t5\tNaN\n1\t6\tNaN\tNaN\n", "A_TRAIN.tsv"))
    assert [item.ravel().tolist() for item in samples.items] == [[1.5, 2, 3], [4, 5], [6]]


def test_letter_case_makes_no_new_class_except_in_short_labels(table):
    dataset = data.read(
        table("label,t1,t2\n" + "".join(f"{x},1,2\n" for x in ["cat", "CAT", "cat", "a", "A"]))
    )
    assert dataset.splits["train"].labels.tolist() == ["cat", "cat", "cat", "a", "A"]
    assert "read CAT as cat" in dataset.describe()
    assert data.encode(["Cat", "A"], ["A", "a", "cat"]).tolist() == [2, 0]


def test_labels_stay_as_they_were_written(table):
    labels = train_split(table("label,t1,t2\n=1+1,1,2\n<b>x</b>,3,4\n007,5,6\nNA,7,8\n")).labels
    assert labels.tolist() == ["=1+1", "<b>x</b>", "007", "NA"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("label,t1,t2\n", "no rows"),
        (SIGNALS + "2,1,oops,3\n", "line 5: 'oops'"),
        (SIGNALS + "2,1\n", "line 5 has 2 cells"),
        (SIGNALS + "n/a,1,2,3\n", "line 5 has no label"),
        ("1,(0.5),(2)\n2,3,4\n1,5,6\n", "line 1: '.0.5.'"),
        (SIGNALS + ",1,2,3\n", "line 5 has no label"),
        ("label;t1;t2\n1;0,5;1.234\n", "line 2: '1.234'"),
        ("label\tt1\tt2\n1\t0.5\t1,234\n", "line 2: '1,234'"),
        (SIGNALS.encode("utf-16"), "not UTF-8"),
        ("file,colour,size\na.png,red,big\n", "'colour', column 'size'; choose with --label"),
        ("label,pixel0,pixel1,pixel2\n1,0,0,0\n", "--shape"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(table, text, message):
    with pytest.raises(StriateError, match=f"table.csv: .*{message}"):
        data.read(table(text))


def test_a_header_that_could_be_data_is_mentioned(table):
    dataset = data.read(table("kind,400.5,401,401.5\n1,0.5,1.5,2\n2,3,4,5\n1,6,7,8\n"))
    assert dataset.splits["train"].labels.tolist() == [1, 2, 1]
    assert "kind, 400.5, 401 and 1 more for the header" in dataset.notes[0]


def test_a_column_that_is_not_there(table):
    with pytest.raises(StriateError, match="no column 'patient'; the columns are label, t1"):
        train_split(table(SIGNALS), group="patient")


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("file,area\na.png,1.5\nb.png,20\n", [1.5, 20]),
        ("file;area\na.png;1,5\nb.png;20\n", [1.5, 20]),
        ('file,area\na.png,"1,5"\nb.png,20\n', [1.5, 20]),
        ("file,tags\na.png,\nb.png,rust mould\n", ["", "rust mould"]),
        ("file,label\na.png,a;b\nb.png,b;c\n", ["a;b", "b;c"]),
        ("file,kinds\na.png,3 17\nb.png,5\n", ["3 17", "5"]),
        ("file,rust,mould\na.png,TRUE,TRUE\nb.png,FALSE,FALSE\n", [[1, 1], [0, 0]]),
        ("file,rust,mould\na.png,1,1\nb.png,-1,1\n", [[1, 1], [0, 1]]),
        ("file,rust,mould\na.png,x,x\nb.png,,x\n", [[1, 1], [0, 1]]),
        ("file,cat,dog\na.png,0,1\nb.png,1,0\n", ["dog", "cat"]),
        ("file,width,kind,remarks\na.png,9,cat,new\nb.png,8,dog,\n", ["cat", "dog"]),
        ("file,category_id\na.png,4\nb.png,4\n", [4, 4]),
        ('file,label\na.png,3" disk\nb.png,"two\nlines"\n', ['3" disk', "two\nlines"]),
        ("t1,t2,t3,t4,label_0,label_1\n1,2,3,4,1,1\n4,5,6,7,0,1\n", [[1, 1], [0, 1]]),
    ],
)
def test_forms_of_labels(table, text, labels):
    assert train_split(table(text)).labels.tolist() == labels


def test_several_columns_of_numbers_are_targets_once_named(table):
    path = table("file,x,y\na.png,1.5,2\nb.png,3,4\n")
    with pytest.raises(StriateError, match="--label a,b"):
        data.read(path)
    assert train_split(path, label="y,x").labels.tolist() == [[2, 1.5], [4, 3]]
    assert train_split(path, task="regress").labels.tolist() == [[1.5, 2], [3, 4]]


def test_groups_that_only_repeat_the_classes_are_dropped_aloud(table):
    dataset = data.read(table("group,label,t1,t2\ncontrol,0,1,2\ncontrol,0,3,4\ntreated,1,5,6\n"))
    assert dataset.splits["train"].groups is None
    assert "no groups are taken from 'group'" in dataset.notes[-1]


def test_bytes_give_way_to_floats_late_in_a_table(table):
    values = np.arange(9000.0).reshape(-1, 3) % 200
    values[-1] = 300, -1, 0.5
    text = "label,t1,t2,t3\n" + "".join("a,{:g},{:g},{:g}\n".format(*row) for row in values)
    np.testing.assert_array_equal(train_split(table(text)).items[..., 0], values)


def test_a_workbook_gives_its_fullest_sheet_or_those_named_after_splits(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "Read me"
    for name in ("train", "other"):
        sheet = book.create_sheet(name)
        sheet["B2"] = "My data"
        for row in [["label", "t1", "t2", "t3"], [1, 0.5, "1.5", -2], [2, 3, 4.25, 5], [1, 6, 7, 8.5]]:
            sheet.append([None, *row])
        sheet["H5"] = "check this row"
        book.save(tmp_path / f"{name}.xlsx")
    assert train_split(tmp_path / "train.xlsx").items[..., 0].tolist() == VALUES
    with pytest.raises(StriateError, match="train, other have the same columns"):
        data.read(tmp_path / "other.xlsx")
    sheet.title = "Test"
    book.save(tmp_path / "both.xlsx")
    assert list(data.read(tmp_path / "both.xlsx").splits) == ["train", "test"]
