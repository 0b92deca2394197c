"""A class for each pixel, and the objects that those make.

| Files | Their job |
| --- | --- |
| conventions, legend, truth | What the masks' codes mean, and a mask as classes |
| measuring, design | From the data to a spacing, a patch, a network and a schedule |
| patches, depths | The training batches and their loss |
| tiles | Logits for a scene of any size |
| runs, objects | Connected components, and touching objects told apart |
| answers, writing | A predicted mask, and its files |
"""

from striate.tasks.segment.task import Segment

__all__ = ["Segment"]
