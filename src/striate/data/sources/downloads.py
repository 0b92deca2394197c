"""Data sets known by name, which are downloaded once and checked, and the sample that ships with Striate."""

from pathlib import Path
from typing import NamedTuple

from striate.errors import StriateError
from striate.files import cache_folder

SAMPLE_FOLDER = Path(__file__).parent.with_name("fashion-sample")
SAMPLE_CLASSES = (  # of its labels 0 to 9
    "T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot",
)  # fmt: skip
IDX_FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)


class Download(NamedTuple):
    address: str
    md5: tuple[str, ...]  # of each of IDX_FILES, as published


NAMED = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": Download(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        (
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}


def fetch(name: str) -> list[Path]:
    """The set's files in the user's cache. Pooch downloads those that are missing or damaged."""
    import pooch

    address, checksums = NAMED[name]
    registry = {file: f"md5:{md5}" for file, md5 in zip(IDX_FILES, checksums, strict=True)}
    try:
        store = pooch.create(cache_folder("downloads") / name, address, registry=registry)
        return [Path(store.fetch(file)) for file in IDX_FILES]
    except (OSError, ValueError) as error:  # Pooch reports a wrong checksum as a ValueError
        raise StriateError(
            f"cannot download {name} from {address}: {error}. "
            "A folder that holds its four IDX files serves as well."
        ) from None
