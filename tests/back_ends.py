"""The places where a program can run. With STRIATE_DEVICE set, the operator tests use that device alone."""

import os
from contextlib import contextmanager
from functools import partial

import pytest

import striate as st

DEVICE = os.environ.get("STRIATE_DEVICE", "cpu")
TARGETS = ("avx512", "avx2", "sse")


@contextmanager
def on_device(device):
    st.set_device(device)
    try:
        yield
    finally:
        st.set_device(DEVICE)


@contextmanager
def on_cpu(target=None, winograd="auto"):
    from striate import cpu

    if target is not None and target not in cpu.runnable_targets():
        pytest.skip(f"this processor cannot run {target}")
    cpu.configure(target=target, winograd=winograd, guard=True)
    try:
        with on_device("cpu"):
            yield
    finally:
        cpu.configure(target=None, winograd="auto", guard=False)


def back_ends(winograd="auto"):
    """A context manager for each back end, by name."""
    if DEVICE != "cpu":
        return {DEVICE: partial(on_device, DEVICE)}
    from striate import cpu

    native = {target: partial(on_cpu, target, winograd) for target in cpu.runnable_targets()}
    return native | {"xla": partial(on_device, "xla")}


def on_each_back_end(function, *arguments):
    """The results of a compiled function, by the name of the back end."""
    results = {}
    for name, selected in back_ends().items():
        with selected():
            results[name] = st.compile(function)(*arguments)
    return results
