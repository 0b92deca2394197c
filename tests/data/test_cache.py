import os
import stat
import time

import numpy as np
import pytest
from data_files import loaded, noise, save_picture, save_pictures

from striate import StriateError
from striate.data import cache as decoded_cache
from striate.data.formats import registry

SHAPE = (12, 16, 3)


@pytest.fixture
def photos(tmp_path):
    save_pictures(tmp_path / "photos", "ant/1.bmp", "ant/2.bmp", "bee/3.bmp")
    return tmp_path / "photos"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/decoded"


def test_files_are_decoded_once_into_a_private_folder(photos, cache, monkeypatch):
    before = sorted(photos.rglob("*"))
    first = loaded(photos, SHAPE, cache=True)
    monkeypatch.delattr(registry, "content")
    assert loaded(photos, SHAPE, cache=True).digest() == first.digest()
    if os.name == "posix":  # on Windows, all of a user's own cache folder is private
        assert stat.S_IMODE(cache.stat().st_mode) == 0o700
    assert sorted(photos.rglob("*")) == before


def test_a_photo_replaced_under_the_same_name_size_and_date_is_noticed(photos):
    path = photos / "ant/1.bmp"
    first, status = loaded(photos, SHAPE, cache=True), path.stat()
    time.sleep(0.05)  # file times move in ticks, of up to 16 ms
    save_picture(path, noise(*SHAPE, seed=9))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    second = loaded(photos, SHAPE, cache=True)
    np.testing.assert_array_equal(second.array[0], noise(*SHAPE, seed=9))
    assert second.digest() != first.digest()


def test_skipped_files_are_named_again_and_tried_again(photos, monkeypatch):
    def refuse(source, *arguments, decode=registry.content, **options):
        if source.name == "2.bmp":
            raise StriateError("no decoder yet")
        return decode(source, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(registry, "content", refuse)
        for _ in range(2):
            assert loaded(photos, SHAPE, cache=True, skip=True).skipped == [
                (1, "ant/2.bmp", "no decoder yet")
            ]
    assert len(loaded(photos, SHAPE, cache=True)) == 3


@pytest.mark.parametrize("size", [0, 2, 1000])
def test_a_cut_off_entry_is_rebuilt(photos, cache, size):
    expected = loaded(photos, SHAPE, cache=True).digest()
    os.truncate(next(cache.iterdir()), size)
    assert loaded(photos, SHAPE, cache=True).digest() == expected


def test_the_least_recently_used_entries_make_room(photos, cache, monkeypatch):
    monkeypatch.setenv("STRIATE_DATA_CACHE_GB", "2500e-9")
    for hours, side in zip((4, 3, 2, 1), (10, 11, 10, 12), strict=True):
        then = time.time() - 3600 * hours
        loaded(photos, (side, 10, 3), cache=True)
        os.utime(max(cache.iterdir(), key=os.path.getmtime), (then, then))
    assert sorted(path.stat().st_size for path in cache.iterdir()) == [911, 1091]


def test_data_past_the_cap_and_past_memory_is_mapped_and_leaves_nothing(photos, cache, monkeypatch):
    expected = loaded(photos, SHAPE).digest()
    monkeypatch.setenv("STRIATE_DATA_CACHE_GB", "0")
    monkeypatch.setattr(decoded_cache, "MEMORY_BYTES", 600)
    result = loaded(photos, SHAPE, cache=True)
    assert result.digest() == expected and not result.array.flags.writeable
    if os.name == "nt":  # the file keeps its name for as long as it is mapped
        del result
    assert not list(cache.iterdir())


def test_two_runs_may_write_the_same_entry(cache):
    """Windows does not let the second replace the file that the first has mapped."""
    first, second = (decoded_cache.remember("key", [content], 3) for content in (b"one", b"two"))
    assert (first.tobytes(), second.tobytes()) == (b"one", b"two")
    assert [path.name for path in cache.iterdir()] == ["key"]


def test_a_cache_that_cannot_be_made_is_done_without(photos, cache):
    cache.parent.write_text("a file in the folder's place")
    assert loaded(photos, SHAPE, cache=True).digest() == loaded(photos, SHAPE).digest()


def test_a_full_disk_gives_a_message_and_leaves_nothing(photos, cache):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(StriateError, match="STRIATE_CACHE"):
            loaded(photos, SHAPE, cache=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(cache.iterdir())
