"""Loading windows without copying their steps."""

from dataclasses import replace

import numpy as np

from striate.data import cache
from striate.data.preprocessing import Preprocessing
from striate.data.samples import Array, row_blocks
from striate.data.windows.views import Windows


def can_stay_views(windows: Windows, preprocessing: Preprocessing) -> bool:
    """Whether they need no resizing. Of a few windows on many steps, copies are the cheaper."""
    is_same_shape = windows.shape[1:] == preprocessing.shape == preprocessing.content_shape
    return is_same_shape and preprocessing.units == "raw" and windows.size > windows.steps.size


def converted(windows: Windows, preprocessing: Preprocessing, problems: dict[int, str]) -> Array:
    """Those that have no problem, in the model's type and measured from its origin."""
    steps, origin = windows.steps, np.array(preprocessing.origin or 0.0)
    if origin.any() or steps.dtype != preprocessing.dtype:
        blocks = ((windows.steps[rows] - origin).astype(preprocessing.dtype) for rows in row_blocks(steps))
        steps = cache.collect(blocks).view(preprocessing.dtype).reshape(steps.shape)
    return replace(windows, steps=steps, starts=np.delete(windows.starts, list(problems))).as_array()
