"""The places where a program can run. With STRIATE_DEVICE set, the operator tests use that device alone."""

import os
from contextlib import contextmanager
from functools import partial

import striate as st
from striate import codegen, cpu
from striate.codegen import runnable_targets

DEVICE = os.environ.get("STRIATE_DEVICE", "cpu")
# One of each width. Those that this processor lacks run too, as wider vectors that LLVM splits.
# Under an emulator that would take hours, so STRIATE_TEST_TARGETS can name fewer.
_EACH_WIDTH = "avx512 avx2 neon" if "neon" in runnable_targets() else "avx512 avx2 sse"
TARGETS = tuple(os.environ.get("STRIATE_TEST_TARGETS", _EACH_WIDTH).split())


@contextmanager
def on_device(device):
    st.set_device(device)
    try:
        yield
    finally:
        st.set_device(DEVICE)


@contextmanager
def on_cpu(target=None, winograd="auto", guard=True, int16="auto"):
    """A guard puts canaries around every buffer. It turns off results in place and the reuse of memory."""
    if isinstance(target, str) and target not in runnable_targets():
        target = codegen.TARGETS[target].run_by(codegen.TARGETS[runnable_targets()[0]])
    cpu.configure(target=target, winograd=winograd, int16=int16, guard=guard)
    try:
        with on_device("cpu"):
            yield
    finally:
        cpu.configure(target=None, winograd="auto", int16="auto", guard=False)


def both_modes(target, winograd="auto"):
    """A context manager for the mode that ships, and one for the guarded mode, by name."""
    return {
        target: partial(on_cpu, target, winograd, guard=False),
        f"{target}, guarded": partial(on_cpu, target, winograd, guard=True),
    }


def back_ends(winograd="auto"):
    """A context manager for each back end, by name."""
    if DEVICE != "cpu":
        return {DEVICE: partial(on_device, DEVICE)}
    native = {name: mode for target in TARGETS for name, mode in both_modes(target, winograd).items()}
    return native | {"xla": partial(on_device, "xla")}


def on_each_back_end(function, *arguments):
    """The results of a compiled function, by the name of the back end."""
    results = {}
    for name, selected in back_ends().items():
        with selected():
            results[name] = st.compile(function)(*arguments)
    return results
