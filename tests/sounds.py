"""Small sounds to train on."""

import numpy as np
import soundfile

RATE = 8000
NAMES = "falling", "rising"


def glide(label, random, rate=RATE, seconds=None):
    """A whistle that falls or rises by an octave, with a little hiss."""
    seconds = seconds or random.uniform(0.15, 0.25)
    progress = np.linspace(0, 1, round(seconds * rate))
    pitch = random.uniform(500, 700) * 2 ** (progress if label else 1 - progress)
    whistle = np.sin(2 * np.pi * pitch.cumsum() / rate) * np.sin(np.pi * progress) ** 0.5
    return random.uniform(0.1, 0.6) * (whistle + random.normal(0, 0.003, len(progress)))


def save(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def write_glides(root, count, seed=0):
    random = np.random.default_rng(seed)
    return [save(root / NAMES[n % 2] / f"{n}.wav", glide(n % 2, random)) for n in range(count)]
