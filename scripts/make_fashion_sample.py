"""Write the sample that ships in the wheel: the first 300 training and 100 test images of each class.

python scripts/make_fashion_sample.py [FOLDER OF FASHION-MNIST'S IDX FILES]
"""

import gzip
import struct
import sys

import numpy as np

from striate import data

dataset = data.read(sys.argv[1] if len(sys.argv) > 1 else "fashion-mnist")
for split, prefix, each in (("train", "train", 300), ("test", "t10k", 100)):
    images, labels = dataset.splits[split].items[..., 0], dataset.splits[split].labels
    rows = np.sort(np.concatenate([np.flatnonzero(labels == label)[:each] for label in range(10)]))
    for role, array in (("images", images[rows]), ("labels", labels[rows].astype(np.uint8))):
        content = struct.pack(f">HBB{array.ndim}I", 0, 0x08, array.ndim, *array.shape) + array.tobytes()
        path = data.SAMPLE_FOLDER / f"{prefix}-{role}-idx{array.ndim}-ubyte.gz"
        path.write_bytes(gzip.compress(content, mtime=0))
