"""One sample's explanation: its mask, and the patch around the largest object, which the rest is about."""

import numpy as np

from striate import data, nn
from striate.graph import Array
from striate.tasks.segment import objects
from striate.tasks.segment.answers import Segmentation
from striate.tasks.segment.drawing import Section
from striate.tasks.task import Explanation
from striate.text import counted

_SIZE = 600  # pixels


def explanation(
    model: nn.Model, preprocessing: data.Preprocessing, answer: Segmentation, kind: int | None
) -> Explanation:
    """`kind` is the class to explain; by default, that of the largest object."""
    scene, legend, patch = answer.scene, answer.legend, model.input_shape[:-1]
    kinds, sizes, centres = objects.measured(answer.objects, answer.classes)
    if kind is None:
        kind = int(kinds[sizes.argmax()]) if len(sizes) else legend.foreground.start
    count = int((kinds == kind).sum())
    centre: Array = (
        centres[np.where(kinds == kind, sizes, 0).argmax()] if count else np.divide(scene.source_shape, 2)
    )
    start = np.clip(centre * scene.scale - np.divide(patch, 2), 0, np.subtract(scene.shape, patch).clip(0))
    sample = preprocessing.scale(scene.window(start.astype(int).tolist(), patch))

    name = legend.names[kind]
    title = f"Why {name}? The model finds {counted(count, 'such object')}."
    where = "the largest" if count else "the middle of the sample"
    picture = answer.preview(Section(scene.source_shape, int(centre[0]), _SIZE)).drawn(scene)
    return Explanation(
        model, sample, kind, title, [(f"The mask. All below is of the patch around {where}.", picture)]
    )
