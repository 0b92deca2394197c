"""A forward and a backward pass that run apart give what one program gives."""

import ctypes
import threading
from dataclasses import replace

import numpy as np
import pytest

import striate as st
from striate.cpu import Executable, settings
from striate.cpu.two_passes import TwoPasses
from striate.graph import Graph, Input, expand, tracing


def python_threads(routine, argument, threads):
    call = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(routine)
    pool = [threading.Thread(target=call, args=(argument,)) for _ in range(threads)]
    for thread in pool:
        thread.start()
    for thread in pool:
        thread.join()


def one_thread_of_those_asked_for(routine, argument, threads):
    python_threads(routine, argument, 1)


@pytest.mark.parametrize("parallel", [None, python_threads, one_thread_of_those_asked_for])
def test_two_calls_wait_for_their_backward_passes(parallel):
    with tracing():
        x, w, upstream = Input((12, 22, 22, 16))(), Input((3, 3, 16, 24))(), Input((12, 20, 20, 24))()
        y = st.tanh(st.conv(x, w))
        graph = expand(Graph((x, w, upstream), (y, *st.grad((y * upstream).sum(), [x, w]))))
    passes = TwoPasses(graph, 1, replace(settings.current(), threads=3, int16="never"), parallel)
    random, calls = np.random.default_rng(0), []
    for _ in range(2):
        inputs = [0.2 * random.standard_normal(node.shape, np.float32) for node in graph.inputs]
        outputs = [np.empty(node.shape, np.float32) for node in graph.outputs]
        kept, expected = np.empty(passes.kept_bytes, np.uint8), Executable(graph)(inputs)
        addresses = [array.ctypes.data for array in (*inputs, *outputs)]
        passes.forward(addresses, kept.ctypes.data)
        np.testing.assert_array_equal(outputs[0], expected[0])
        outputs[0][...] = np.nan  # an output is the host's to overwrite
        calls.append((addresses, kept, inputs, outputs, expected))
    for addresses, kept, _, outputs, expected in calls:
        passes.backward(addresses, kept.ctypes.data)
        for ours, theirs in zip(outputs[1:], expected[1:], strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_only_convolutions_results_are_kept_and_the_backward_pass_works_in_their_memory():
    layers, shape = 4, (12, 10, 10, 16)
    with tracing():
        x, upstream = Input(shape)(), Input(shape)()
        weights, y = [Input((1, 1, 16, 16))() for _ in range(layers)], x
        for w in weights:
            y = st.conv(y, w)
            y = st.silu(y - y.mean((0, 1, 2)))
        graph = expand(Graph((x, *weights, upstream), (y, *st.grad((y * upstream).sum(), weights))))
    passes = TwoPasses(graph, 1, replace(settings.current(), int16="never"), None)
    assert passes.kept_bytes < (layers + 0.5) * x.nbytes

    random = np.random.default_rng(0)
    inputs = [0.3 * random.standard_normal(node.shape, np.float32) for node in graph.inputs]
    outputs = [np.empty(node.shape, np.float32) for node in graph.outputs]
    addresses, kept = [array.ctypes.data for array in (*inputs, *outputs)], np.zeros(passes.kept_bytes, "u1")
    passes.forward(addresses, kept.ctypes.data)
    activations = kept.copy()
    passes.backward(addresses, kept.ctypes.data)
    assert (kept != activations).mean() > 0.2
    for ours, theirs in zip(outputs, Executable(graph)(inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
