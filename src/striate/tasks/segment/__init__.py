"""A class for each pixel, and the objects that those make.

legend    what the masks' codes mean
truth     a mask as classes
measuring, design    from the data to a spacing, a patch, a network and a schedule
patches   the training batches and their loss
tiles     logits for a scene of any size
runs, objects    connected components, and touching objects told apart
answers, writing    a predicted mask, and its files
"""

from striate.tasks.segment.task import Segment

__all__ = ["Segment"]
