import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from data_files import idx_bytes, noise, train_split

from striate import StriateError, data
from striate.data import cache
from striate.data.formats.idx import read_idx
from striate.data.sources import downloads

IMAGES, LABELS = noise(6, 9, 7), np.arange(6, dtype=np.uint8) % 3
CONTENTS = dict(
    zip(downloads.IDX_FILES, map(idx_bytes, (IMAGES, LABELS, IMAGES[:2], LABELS[:2])), strict=True)
)


def check(dataset):
    assert list(dataset.splits) == ["train", "test"]
    for part, count in zip(dataset.splits.values(), (6, 2), strict=True):
        assert part.items.dtype == np.uint8
        np.testing.assert_array_equal(part.items, IMAGES[:count, ..., None])
        assert part.labels.tolist() == LABELS[:count].tolist()


@pytest.mark.parametrize(
    "forms", [["zipped"], ["plain"], ["zipped", "plain"], ["unpacked in place"], ["dots"]]
)
def test_idx_folders(tmp_path, forms):
    for name, content in CONTENTS.items():
        for form in forms:
            other = {"plain": name[:-3], "dots": name[:-3].replace("-idx", ".idx")}.get(form, name)
            (tmp_path / other).write_bytes(gzip.compress(content) if form == "zipped" else content)
    check(data.read(tmp_path))
    assert train_split(next(tmp_path.glob("t10k-images*"))).labels.tolist() == [0, 1]


@pytest.mark.parametrize(("code", "dtype"), [(9, "i1"), (11, ">i2"), (12, ">i4"), (13, ">f4"), (14, ">f8")])
def test_idx_types(tmp_path, code, dtype):
    (tmp_path / "a").write_bytes(idx_bytes(np.array([[-3, 100]], dtype), code))
    assert read_idx(tmp_path / "a").tolist() == [[-3, 100]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx_bytes(IMAGES)[:-1], "cut off"),
        (idx_bytes(IMAGES)[:6], "cut off"),
        (gzip.compress(idx_bytes(IMAGES))[:-3], "cut off"),
        (gzip.compress(b"\0\0\x08\x03" + b"\xff" * 12), "cut off"),
        (idx_bytes(IMAGES) + b"\0", "more than"),
        (b"<html>Not found</html>", "not an IDX"),
    ],
    ids=range(6),
)
def test_broken_idx_files(tmp_path, content, message):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    with pytest.raises(StriateError, match=f"train-images-idx3-ubyte: .*{message}"):
        data.read(tmp_path)


@pytest.mark.parametrize(
    "keys",
    ["x_train y_train x_test y_test", "train_images train_labels test_images test_labels", "X Y testX testY"],
)
def test_keras_and_medmnist_keys_in_an_archive_or_a_folder(tmp_path, keys):
    arrays = dict(
        zip(keys.split(), (IMAGES, LABELS[:, None], IMAGES[:2], np.eye(3)[LABELS[:2]]), strict=True)
    )
    np.savez_compressed(tmp_path / "set.npz", **arrays)
    check(data.read(tmp_path / "set.npz"))
    for key, array in arrays.items():
        np.save(tmp_path / key, np.asfortranarray(array))
    check(data.read(tmp_path))
    assert train_split(tmp_path / f"{keys.split()[2]}.npy").labels.tolist() == [0, 1]


def test_unnamed_arrays_and_groups(tmp_path):
    np.savez(tmp_path / "a.npz", IMAGES, LABELS, patient=list("aabbcc"))
    samples = train_split(tmp_path / "a.npz", group="patient")
    assert (samples.labels.tolist(), samples.groups.tolist()) == (LABELS.tolist(), list("aabbcc"))


def test_large_arrays_stay_out_of_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MEMORY_BYTES", 100)
    np.save(tmp_path / "x.npy", IMAGES), np.savez_compressed(tmp_path / "a.npz", x=IMAGES)
    for name in ("x.npy", "a.npz"):
        items = train_split(tmp_path / name).items
        assert not items.flags.writeable
        np.testing.assert_array_equal(items[..., 0], IMAGES)


def test_a_file_of_one_sample_can_be_predicted(tmp_path):
    np.save(tmp_path / "scan.npy", noise(5, 6, 7))
    (samples,) = data.read_inputs([tmp_path / "scan.npy"], hints=data.Hints(expected=(5, 6, 7, 1)))
    assert samples.items.shape == (1, 5, 6, 7, 1)


def test_objects_are_never_unpickled(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.savez(tmp_path / "a.npz", x=np.array([Marker()]), y=[0])
    with pytest.raises(StriateError, match="never unpickled"):
        data.read(tmp_path / "a.npz")
    assert not (tmp_path / "unpickled").exists()


def test_broken_archives(tmp_path):
    path = tmp_path / "a.npz"
    for arrays, message in (
        ({"p": IMAGES, "q": LABELS}, "among p, q"),
        ({"x": IMAGES, "y": LABELS[1:]}, "6 labels"),
    ):
        np.savez(path, **arrays)
        with pytest.raises(StriateError, match=message):
            data.read(path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(StriateError, match="cut-off"):
        data.read(path)


def test_the_shipped_sample():
    splits = data.read(data.SAMPLE_FOLDER).splits
    assert [part.items.shape for part in splits.values()] == [(3000, 28, 28, 1), (1000, 28, 28, 1)]
    assert set(np.bincount(splits["train"].labels)) == {300}
    assert "MIT License" in (data.SAMPLE_FOLDER / "LICENSE").read_text("utf-8")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder from which a local server hands out "mnist"."""
    folder = tmp_path / "served"
    folder.mkdir()
    sums = []
    for name, content in CONTENTS.items():
        (folder / name).write_bytes(gzip.compress(content))
        sums.append(hashlib.md5((folder / name).read_bytes()).hexdigest())
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setitem(
            downloads.NAMED, "mnist", downloads.Download(f"http://127.0.0.1:{server.server_port}/", sums)
        )
        monkeypatch.setenv("STRIATE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_a_named_set_is_downloaded_once_and_mended(served):
    check(data.read("mnist"))
    downloads.fetch("mnist")[0].write_bytes(b"damaged")
    for name in downloads.IDX_FILES[1:]:
        (served / name).unlink()
    check(data.read("MNIST"))


def test_a_wrong_or_missing_download_is_refused(served):
    (served / downloads.IDX_FILES[0]).write_bytes(gzip.compress(idx_bytes(IMAGES[::-1])))
    with pytest.raises(StriateError, match=r"cannot download mnist .*MD5"):
        data.read("mnist")
    (served / downloads.IDX_FILES[0]).unlink()
    with pytest.raises(StriateError, match=r"cannot download mnist .*404"):
        data.read("mnist")
