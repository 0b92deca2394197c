"""Small data files for tests to read, and a short way to read them."""

import struct

import numpy as np
from PIL import Image

from striate import data


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def save_picture(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(12, 16, 3) if pixels is None else pixels).save(path, **options)
    return path


def save_pictures(root, *names):
    """A different picture under each name."""
    return [save_picture(root / name, noise(12, 16, 3, seed=seed)) for seed, name in enumerate(names)]


def idx_bytes(array, code=0x08):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def train_split(source, **hints):
    return data.read(source, hints=data.Hints(**hints)).splits["train"]


def loaded(source, shape=None, **options):
    """The source's training split, at the given shape or else its own."""
    samples = train_split(source, expected=shape)
    preprocessing = data.Preprocessing(shape) if shape else data.Preprocessing.choose(data.survey(samples))
    return data.load(samples, preprocessing, **options)
