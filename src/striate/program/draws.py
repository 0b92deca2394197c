"""Gives a program's random draws their keys.

A key is an input of the program, taken from a stream before each call. So a program that draws writes no
variable, and threads that run it at once never get the same numbers.
"""

import secrets
from collections.abc import Callable, Mapping
from contextvars import Context, ContextVar
from functools import partial

import numpy as np

from striate import forks
from striate.errors import StriateError, TraceError
from striate.graph import INT, Array, Graph, Input, Node, Variable, current_trace
from striate.ops.random import Draw, keyed_uniform
from striate.program.cluster import rank

Feed = Callable[[], Array]  # makes one more input for each call

# SplitMix64 (Steele, Lea and Flood, 2014): a counter that moves in steps of GAMMA, and rounds that mix it.
GAMMA = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
_WORDS = 2**64
_SEEDS = 2**63  # a seed is kept in an int64

_counting = forks.Lock()


def _mixed(word: int) -> int:
    word %= _WORDS
    for shift, factor in _ROUNDS:
        word = (word ^ word >> shift) * factor % _WORDS
    return word


def _as_int64(word: int) -> Array:
    return np.array(word % _WORDS, np.uint64).view(INT)


class Stream:
    """A seed, and a count of the keys that it has given."""

    def __init__(self, seed: int | None = 0) -> None:
        if current_trace() is not None:
            raise TraceError("make the generator outside the compiled function, so that its state lasts")
        self.state = Variable([0, 0], name="state")
        self.seed(seed)

    def seed(self, seed: int | None) -> None:
        """Start again from this seed. None takes one from the operating system."""
        if current_trace() is not None:
            raise TraceError("seed the generator outside the compiled function, whose Python runs only once")
        if seed is None:
            seed = secrets.randbelow(_SEEDS)
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise StriateError(f"a seed must be a whole number of at least 0, or None, not {seed!r}")
        self.state.assign([int(seed) % _SEEDS, 0])

    @property
    def variables(self) -> dict[str, Variable]:
        """What `save_state` keeps."""
        return {"state": self.state}

    def next_key(self) -> int:
        """Ranks mix their number into the key and not the state, so one rank's state resumes them all."""
        state = self.state.storage
        with _counting:
            seed, count = state.tolist()
            state[1] = count + 1
        start = _mixed(_mixed(seed + GAMMA) + rank())
        return _mixed(start + count * GAMMA)


_GLOBAL_STREAM = Context().run(Stream)  # outside any trace, since this module may be imported during one
default_stream: ContextVar[Stream] = ContextVar("default stream", default=_GLOBAL_STREAM)


def _next_key(stream: Stream | None) -> int:
    return (stream or default_stream.get()).next_key()


def _key(stream: Stream | None) -> Array:
    return _as_int64(_next_key(stream))


def _permutation(stream: Stream | None, length: int) -> Array:
    """Shuffling is a serial job that NumPy does well, so the whole permutation is the input."""
    return np.random.default_rng(_next_key(stream)).permutation(length)


def with_keys(graph: Graph, streams: Mapping[Node, Stream]) -> tuple[Graph, list[Feed]]:
    """The graph without its draws, and a feed for each input that it gains.

    A draw that is not in `streams` uses whichever stream is the default at the time of the call.
    """
    draws = [(node, node.op) for node in graph.nodes if isinstance(node.op, Draw)]
    if not draws:
        return graph, []
    feeds: dict[Node, Feed] = {}
    keys: dict[Stream | None, Node] = {}
    given: dict[Node, Node] = {}
    for number, (node, draw) in enumerate(draws):
        stream = streams.get(node)
        if draw.kind == "permutation":
            given[node] = Input(draw.shape, INT)()
            feeds[given[node]] = partial(_permutation, stream, node.size)
            continue
        if stream not in keys:
            keys[stream] = Input((), INT)()
            feeds[keys[stream]] = partial(_key, stream)
        given[node] = keyed_uniform(keys[stream] + _as_int64(number * GAMMA), draw.shape)
    return graph.substituted(given, feeds), list(feeds.values())
