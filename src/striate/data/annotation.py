"""Labels that say where things are, and so are files or records and not cells of a table."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from striate.graph import Array, Shape

if TYPE_CHECKING:
    from striate.data.scenes import Scene


class Annotation(ABC):
    """One sample's mask or boxes, in the pixels of the upright sample as its file holds it."""

    labels_whole_sample = False  # if so, `str` gives that label, and copies must share it

    @abstractmethod
    def key(self) -> Any:
        """Its `repr` changes whenever the annotation does, but for what lies in its `files`.

        That of a loaded annotation holds no path, so that a run resumes after its data has moved.
        """

    @property
    def files(self) -> tuple[Path, ...]:
        """Those that `decode` reads."""
        return ()

    def decode(self, source_shape: Shape, item: Any) -> Array | None:
        """Any bulk, which is then kept beside the decoded sample. It raises if the two do not fit."""
        return None

    def loaded(self, scene: "Scene", decoded: Array | None) -> "Annotation":
        """What a task gets, once the sample has been loaded."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.key()!r})"


def objects(values: Iterable[Any]) -> Array:
    """An array with one element for each value, even if those are arrays or tuples."""
    return np.fromiter(values, object)


def are_annotations(labels: Any) -> bool:
    is_objects = isinstance(labels, np.ndarray) and labels.dtype == object and labels.size > 0
    return is_objects and isinstance(labels.flat[0], Annotation)
