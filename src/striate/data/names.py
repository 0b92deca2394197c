"""What the name of a file, folder, key or column says about its contents."""

import re
import unicodedata
from pathlib import Path
from typing import Any

from striate.data.formats.registry import MEDIA_SUFFIXES, SOUND_SUFFIXES, VIDEO_SUFFIXES

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt"})
JSON_SUFFIXES = (".jsonl", ".json")

SPLITS = ("train", "validation", "test")
SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
    "t10k": "test",
}
# These name a split only beside another split's folder, or in a column of splits.
RARER_SPLIT_WORDS = {
    "trainval": "train",
    "eval": "validation",
    "evaluation": "validation",
    "publictest": "validation",
    "privatetest": "test",
    "holdout": "test",
    "heldout": "test",
}
# What samples belong to, the widest kind first.
GROUP_WORDS = (
    *("patient", "subject", "subj", "participant", "person", "speaker", "volunteer", "individual", "donor"),
    *("user", "writer", "signer", "driver", "animal", "mouse", "pid", "case", "study", "session", "lesion"),
    *("slide", "specimen", "recording", "group"),
)
_STORES = "images image imgs img photos pictures videos clips jpeg jpg png audio sounds recordings wav wavs"
_STORE_WORDS = frozenset(_STORES.split())
_STORE_ENDINGS = {"set", "data", "dataset", "files", "part", "fold", "jpegimages", "imagestr", "imagests"}
_LITTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"}


def suffix(name: str) -> str:
    return name[name.rfind(".") :].lower() if "." in name else ""


def is_media(name: str) -> bool:
    return suffix(name) in MEDIA_SUFFIXES or name.lower().endswith(".nii.gz")


def is_video(item: Any) -> bool:
    return isinstance(item, Path) and suffix(item.name) in VIDEO_SUFFIXES


def is_sound(item: Any) -> bool:
    return isinstance(item, Path) and suffix(item.name) in SOUND_SUFFIXES


def is_idx(name: str) -> bool:
    return re.search(r"(^|[-._])idx\d?([-._]|$)|ubyte", name.lower()) is not None and not is_media(name)


def is_litter(name: str) -> bool:
    """What operating systems and editors leave in folders."""
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def words(name: str) -> list[str]:
    """`X_train`, `trainX` and `Xtrain` all hold the words x and train, and `trainset` train and set."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = re.sub(r"\b([xy])(?=train|val|test)|(train|test)(?=[xy]\b)", r"\g<0> ", spaced)
    spaced = re.sub(r"\b(train|training|val|valid|test)(?=(set|data|images)\b)", r"\g<0> ", spaced)
    return re.findall(r"[^\W_]+", spaced)


def split_of(name: str) -> str | None:
    return next((SPLIT_WORDS[word] for word in reversed(words(name)) if word in SPLIT_WORDS), None)


def split_of_folder(name: str) -> str | None:
    """`train`, `test1` and `val_images` hold splits, but `test_tube` is a class."""
    splits = {SPLIT_WORDS[word] for word in _letters(name) if word in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 and is_store(name) else None


def is_store(name: str) -> bool:
    """Whether a folder's name only says that it holds files, as `images` and `train_data_2` do."""
    found = _letters(name)
    says_nothing_else = all(word in _STORE_WORDS | _STORE_ENDINGS or word in SPLIT_WORDS for word in found)
    return bool(found) and says_nothing_else


def mentions_files(name: str) -> bool:
    """As `HAM10000_images_part_1` does."""
    return is_store(name) or not _STORE_WORDS.isdisjoint(words(name))


def _letters(name: str) -> list[str]:
    return [letters for word in words(name) if (letters := word.rstrip("0123456789"))]


def folded(name: str) -> str:
    """What is left of a name without its letter case, the width of its letters or its kinds of space."""
    return unicodedata.normalize("NFKC", valid_text(name)).casefold()


def valid_text(name: str) -> str:
    """A file's name as valid text, with accents composed: macOS stores them apart."""
    return unicodedata.normalize(
        "NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    )
