"""What the name of a file, folder, key or column says about its contents."""

import re
import unicodedata
from pathlib import Path
from typing import Any

from striate.data.formats.registry import MEDIA_SUFFIXES, VIDEO_SUFFIXES

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt"})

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
_LITTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"}


def suffix(name: str) -> str:
    return name[name.rfind(".") :].lower() if "." in name else ""


def is_media(name: str) -> bool:
    return suffix(name) in MEDIA_SUFFIXES


def is_video(item: Any) -> bool:
    return isinstance(item, Path) and suffix(item.name) in VIDEO_SUFFIXES


def is_idx(name: str) -> bool:
    return re.search(r"(^|[-._])idx\d?([-._]|$)|ubyte", name.lower()) is not None and not is_media(name)


def is_litter(name: str) -> bool:
    """What operating systems and editors leave in folders."""
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def words(name: str) -> list[str]:
    """`X_train`, `trainX` and `Xtrain` all hold the words x and train."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = re.sub(r"\b([xy])(?=train|val|test)|(train|test)(?=[xy]\b)", r"\g<0> ", spaced)
    return re.findall(r"[^\W_]+", spaced)


def split_of(name: str) -> str | None:
    return next((SPLIT_WORDS[word] for word in reversed(words(name)) if word in SPLIT_WORDS), None)


def folded(name: str) -> str:
    """What is left of a name without its letter case, the width of its letters or its kinds of space."""
    return unicodedata.normalize("NFKC", valid_text(name)).casefold()


def valid_text(name: str) -> str:
    """A file's name as valid text, with accents composed: macOS stores them apart."""
    return unicodedata.normalize(
        "NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    )
