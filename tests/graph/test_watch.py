"""Settings that a compiled function reads through an object, however that object keeps them."""

import numpy as np
import pytest

import striate as st


class OnTheClass:
    scale = 2.0


class InSlots:
    __slots__ = ("scale",)

    def __init__(self):
        self.scale = 2.0


class BehindAProperty:
    def __init__(self):
        self.scale = 2.0

    @property
    def scale(self):
        return self.half * 2

    @scale.setter
    def scale(self, value):
        self.half = value / 2


@pytest.mark.parametrize("kind", [OnTheClass, InSlots, BehindAProperty])
def test_a_changed_setting_traces_again_and_an_unchanged_one_does_not(kind):
    settings, traces = kind(), []

    @st.compile
    def scaled(x):
        traces.append(None)
        return x * settings.scale

    x = np.ones(1, np.float32)
    assert (scaled(x), scaled(x), len(traces)) == (2, 2, 1)
    settings.scale = 3.0
    assert (scaled(x), scaled(x), len(traces)) == (3, 3, 2)
