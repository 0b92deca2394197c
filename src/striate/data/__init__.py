"""From files to arrays, for a training loop of your own. The estimators take these steps for you.

`read` finds samples and labels, `survey` says what they are like, and `load` decodes them as a
`Preprocessing` prescribes. `split` and `batches` then feed the loop::

    samples = data.read("photos/").splits["train"]
    preprocessing = data.Preprocessing.choose(data.survey(samples))
    loaded = data.load(samples, preprocessing)
    labels = data.encode(loaded.labels, classes=np.unique(loaded.labels))
    training, validation = data.split(labels, fraction=0.1, seed=0)
    preprocessing = preprocessing.fitted(loaded.array, training)
    for x, y in data.batches(loaded.array, labels, size=64, seed=0, rows=training):
        step(preprocessing.scale(x), y)

`SAMPLE_FOLDER` is the path of 3,000 training and 1,000 test images of Fashion-MNIST, which come with Striate.
`SAMPLE_CLASSES` has the names of their labels 0 to 9.
"""

from typing import TYPE_CHECKING

from striate.data.annotation import Annotation, objects
from striate.data.cache import clear_cache
from striate.data.identity import Seen, copies
from striate.data.labels import encode
from striate.data.loading import Loaded, Skipped, load
from striate.data.preprocessing import Preprocessing
from striate.data.samples import Dataset, Hints, Layout, Samples
from striate.data.scenes import Scene
from striate.data.schema import Schema
from striate.data.sources.downloads import SAMPLE_CLASSES, SAMPLE_FOLDER
from striate.data.sources.reading import read, read_inputs
from striate.data.splitting import Duplicate, duplicates, folds, shared_groups, split
from striate.data.statistics import Survey, survey
from striate.data.tiling import Tiling
from striate.data.windows.views import Spans, Windows
from striate.on_demand import importer

__all__ = [
    "SAMPLE_CLASSES",
    "SAMPLE_FOLDER",
    "Annotation",
    "Augmentation",
    "Dataset",
    "Duplicate",
    "Hints",
    "Layout",
    "Loaded",
    "Preprocessing",
    "Samples",
    "Scene",
    "Schema",
    "Seen",
    "Skipped",
    "Spans",
    "Survey",
    "Tiling",
    "Windows",
    "batches",
    "clear_cache",
    "copies",
    "duplicates",
    "encode",
    "folds",
    "load",
    "objects",
    "read",
    "read_inputs",
    "shared_groups",
    "split",
    "survey",
]

# These two bring in the compiler, which the processes that decode files have no use for.
if TYPE_CHECKING:
    from striate.augment import Augmentation
    from striate.data.batching import batches
else:
    __getattr__ = importer(__name__, {"Augmentation": "batching", "batches": "batching"})
