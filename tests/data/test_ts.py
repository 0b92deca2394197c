import pytest
from data_files import loaded, train_split

from striate import StriateError, data

HEADER = "# A comment\n@problemName Two\n@timeStamps false\n@classLabel true Up down\n@data\n"


def write(folder, text, name="Two_TRAIN.ts"):
    (folder / name).write_text(text)
    return folder / name


def test_channels_come_last_and_a_folder_gives_both_splits(tmp_path):
    write(tmp_path, HEADER + "1,2,3:4,5,6:Up\n\n7,8,9:10,11,12:DOWN\n")
    write(tmp_path, HEADER + "0,0,0:1,1,1:down\n", "Two_TEST.ts")
    write(tmp_path, "the same in another format", "Two_TRAIN.tsv")
    splits = data.read(tmp_path).splits
    assert splits["train"].items[0].tolist() == [[1, 4], [2, 5], [3, 6]]
    assert [part.labels.tolist() for part in splits.values()] == [["Up", "down"], ["down"]]


def test_unequal_lengths_are_repeated_and_a_missing_value_is_named(tmp_path):
    result = loaded(write(tmp_path, HEADER + "5,5:Up\n1,?,3,4:down\n1,2,3,4:down\n"), skip=True)
    assert result.array[..., 0].tolist() == [[5, 5, 5, 5, 5, 5], [1, 2, 3, 4, 1, 2]]
    assert [name for _, name, _ in result.skipped] == ["2"]


def test_a_file_with_no_labels(tmp_path):
    samples = train_split(write(tmp_path, "@classLabel false\n@data\n1,2:3,4\n"))
    assert samples.labels is None and samples.items.shape == (1, 2, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3:Up\n", "no @data"),
        (HEADER, "no samples"),
        (HEADER + "1,2,3:Up\n1,2", "line 7 ends in '1,2'"),
        (HEADER + "1,x:Up\n", "line 6: 'x'"),
        (HEADER + "1,2:3:Up\n", "differ in length"),
        (HEADER + "1,2:Up\n1,2:3,4:Up\n", "line 7 has 2 channels"),
        ("@equalLength true\n" + HEADER + "1,2:Up\n1:Up\n", "@equalLength"),
        ("@univariate true\n@data\n1,2:1,2\n", "@univariate"),
        (HEADER.replace("false", "True") + "(0,1),(1,2):Up\n", "time stamps"),
    ],
)
def test_mistakes(tmp_path, text, message):
    with pytest.raises(StriateError, match=f"Two_TRAIN.ts: .*{message}"):
        data.read(write(tmp_path, text))
