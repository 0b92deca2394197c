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
    """The base class of labels that say where things are: one sample's mask or boxes.

    Positions are in the pixels of the upright sample, at the size that it has in its file. For segmentation
    and detection, `read` gives one for each sample in `Samples.labels`.
    """

    labels_whole_sample = False  # if so, `str` gives that label, and copies must share it

    @abstractmethod
    def key(self) -> Any:
        """A value whose `repr` changes whenever the annotation does, apart from the contents of `files`.

        The key of a loaded annotation holds no path, so that a run can resume after its data has moved.
        """

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that `decode` reads."""
        return ()

    def decode(self, source_shape: Shape, item: Any) -> Array | None:
        """Read any large part, such as a mask's pixels, which is then stored beside the decoded sample.

        It raises a `StriateError` if that part does not fit the sample.
        """
        return None

    def loaded(self, scene: "Scene", decoded: Array | None) -> "Annotation":
        """The annotation that a task gets, given the loaded sample and the result of `decode`."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.key()!r})"


def objects(values: Iterable[Any]) -> Array:
    """Return an array of objects with one element for each value, even if those are arrays or tuples."""
    return np.fromiter(values, object)


def are_annotations(labels: Any) -> bool:
    is_objects = isinstance(labels, np.ndarray) and labels.dtype == object and labels.size > 0
    return is_objects and isinstance(labels.flat[0], Annotation)
