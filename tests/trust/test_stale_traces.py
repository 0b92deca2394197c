"""A compiled function follows every value that its Python reads."""

import argparse
import collections
import dataclasses
import functools
import os
import tracemalloc
import types
import warnings

import numpy as np
import pytest

import striate as st
from striate import nn

ONE = np.float32([1])


def program(source):
    """The names that a script defines."""
    script = types.ModuleType("script")
    vars(script).update(
        np=np, st=st, nn=nn, os=os, argparse=argparse, collections=collections, functools=functools
    )
    vars(script).update(dataclass=dataclasses.dataclass, asdict=dataclasses.asdict, __name__=__name__)
    exec(source, vars(script))
    return vars(script)


ARGS = "args = argparse.Namespace(weight=2.0)\n"
RECORD = "@dataclass\nclass C:\n weight: float = 2.0\nargs = C()\n"
# What to define, an expression of x that gives 2, and a statement after which it gives 3.
CHANGES = {
    "helper's argument": (
        ARGS + "def helper(x, a): return x * a.weight",
        "helper(x, args)",
        "args.weight = 3",
    ),
    "helper's result": (ARGS + "def get(): return args", "x * get().weight", "args.weight = 3"),
    "either object": (ARGS, "x * (args if x.ndim else None).weight", "args.weight = 3"),
    "custom gradient": (
        "K = 2\n@st.custom_gradient(lambda g, y, x: g * K)\ndef same(x): return x",
        "st.grad(same(x).sum(), [x])[0]",
        "K = 3",
    ),
    "static method": ("K = 2\nclass C:\n @staticmethod\n def f(x): return x * K", "C.f(x)", "K = 3"),
    "class method": ("class C:\n k = 2\n @classmethod\n def f(c, x): return x * c.k", "C.f(x)", "C.k = 3"),
    "base class": (
        "K = 2\nclass B:\n def f(s, x): return x * K\n"
        "class C(B):\n def f(s, x): return super().f(x)\nc = C()",
        "c.f(x)",
        "K = 3",
    ),
    "new object": ("K = 2\nclass C:\n def __init__(s): s.k = K", "x * C().k", "K = 3"),
    "new method": ("class C:\n def f(s): return 2\nc = C()", "x * c.f()", "C.f = lambda s: 3"),
    "shadowed method": ("class C:\n def f(s): return 2\nc = C()", "x * c.f()", "c.f = lambda: 3"),
    "property of a property": (
        ARGS + "class C:\n @property\n def a(s): return args\nc = C()",
        "x * c.a.weight",
        "args.weight = 3",
    ),
    "operator": ("class C:\n k = 2\n def __getitem__(s, i): return s.k\nc = C()", "x * c[0]", "c.k = 3"),
    "set": ("on = {'a'}", "x * (2 if 'a' in on else 3)", "on.clear(); on.add('b')"),
    "deque": ("d = collections.deque([2], 1)", "x * d[-1]", "d.append(3)"),
    "keyword default": ("d = [2]\ndef f(x, *, k=d): return x * k[0]", "f(x)", "d[0] = 3"),
    "new keyword default": ("def f(x, *, k=2): return x * k", "f(x)", "f.__kwdefaults__['k'] = 3"),
    "long list": ("items = [2] * 1000", "x * items[300]", "items[300] = 3"),
    "long list by a name": ("items, at = [2] * 1000, 300", "x * items[at]", "items[300] = 3"),
    "long dict": ("d = dict.fromkeys(range(999), 2)", "x * max(d.values())", "d[700] = 3"),
    "new key": ("d = {'a': 0}", "x * d.get('k', 2)", "d['k'] = d.pop('a') + 3"),
    "length": ("items = [0, 0]", "x * len(items)", "items.append(0)"),
    "getattr": (ARGS + "name = 'weight'", "x * getattr(args, name)", "args.weight = 3"),
    "getattr of a made name": (ARGS, "x * getattr(args, f'wei{chr(103)}ht')", "args.weight = 3"),
    "getattr's default": (ARGS, "x * getattr(args, 'other', 2)", "args.other = 3"),
    "vars": (ARGS, "x * vars(args)['weight']", "args.weight = 3"),
    "unpacked": (ARGS + "def f(weight): return weight", "x * f(**vars(args))", "args.weight = 3"),
    "globals": ("K = 2", "x * globals()['K']", "K = 3"),
    "new global": ("", "x * (K if 'K' in globals() else 2)", "K = 3"),
    "context variable": ("import contextvars\nv = contextvars.ContextVar('v')", "x * v.get(2)", "v.set(3)"),
    "match": (RECORD + "def f():\n match args:\n  case C(weight=k): return k", "x * f()", "args.weight = 3"),
    "array of objects": ("a = np.array([[2], None], object)", "x * a[0][0]", "a[0][0] = 3"),
    "dataclass": (RECORD, "x * args.weight", "args.weight = 3"),
    "asdict": (RECORD, "x * asdict(args)['weight']", "args.weight = 3"),
    "dict with attributes": ("class D(dict): __getattr__ = dict.get\nd = D(k=2)", "x * d.k", "d['k'] = 3"),
    "named tuple": ("t = collections.namedtuple('T', 'a')([2])", "x * t.a[0]", "t.a[0] = 3"),
    "chain map": ("d = {'k': 2}\nm = collections.ChainMap(d)", "x * m['k']", "d['k'] = 3"),
    "function attribute": ("def f(): return f.k\nf.k = 2", "x * f()", "f.k = 3"),
    "partial": ("d = [2]\nf = functools.partial(lambda k, x: x * k[0], d)", "f(x)", "d[0] = 3"),
    "comprehension": (ARGS + "all_args = [args]", "x * sum(a.weight for a in all_args)", "args.weight = 3"),
    "inner compiled function": ("K = 2\ninner = st.compile(lambda x: x * K)", "inner(x)", "K = 3"),
    "layer without a model": ("K = 2\nnet = nn.Sequential(lambda x: x * K)", "net(x)", "K = 3"),
    "array": ("a = np.float32([2])", "x * a", "a[0] = 3"),
    "array's cell": ("a = np.full((500, 500), 2.0)", "x * a[300][1]", "a[300, 1] = 3"),
    "array's largest": ("a = np.full(99999, 2.0); a[0] = np.nan", "x * np.nanmax(a)", "a[777] = 3"),
    "array's length": ("a = np.zeros(2)", "x * len(a)", "a = np.zeros(3)"),
}


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_is_followed(case):
    definitions, expression, change = CHANGES[case]
    names = program(f"{definitions}\nstep = st.compile(lambda x: {expression})")
    step = names["step"]
    assert step(ONE) == 2
    assert step.prepare(ONE)[0] is step.prepare(ONE)[0]
    exec(change, names)
    assert step(ONE) == 3


def test_an_environment_variable_is_followed(monkeypatch):
    step = st.compile(lambda x: x * float(os.environ.get("GAIN", "2")))
    assert step(ONE) == 2
    monkeypatch.setenv("GAIN", "3")
    assert step(ONE) == 3


@pytest.mark.parametrize("definition", [ARGS, RECORD, "class C: weight = 2\nargs = C()"])
def test_an_argument_object_is_followed_into_a_helper(definition):
    def helper(x, args):
        return x * args.weight

    args, step = program(definition)["args"], st.compile(lambda x, args: helper(x, args))
    assert step(ONE, args) == 2
    args.weight = 3
    assert step(ONE, args) == 3


@pytest.mark.parametrize(
    "expression",
    ["len(data)", "data.shape[0]", "len(pair[0])", "len(dataset)", "len(dataset.x)"],
)
def test_the_length_of_a_large_array_costs_nothing(expression):
    names = program(
        "data = np.zeros((2**12, 2**10), np.float32)\n"
        "class Dataset:\n x = data\n def __len__(s): return len(s.x)\n def __getitem__(s, i): return s.x[i]\n"
        f"pair, dataset = (data, data), Dataset()\nstep = st.compile(lambda x: x / {expression})"
    )
    assert names["step"](ONE) == 2**-12
    tracemalloc.start()
    names["step"](ONE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**16


def test_a_large_array_that_must_be_compared_is_named():
    data = np.ones(2**23, np.float32)
    with pytest.warns(UserWarning, match="large array data"):
        st.compile(lambda x: x - data.mean())(ONE)
    data.flags.writeable = False
    with warnings.catch_warnings(action="error"):
        assert st.compile(lambda x: x - data.mean())(ONE) == 0


def test_what_is_not_read_traces_nothing():
    settings, args = {"gain": 2, "epoch": 0}, argparse.Namespace(gain=1, epoch=0)
    step = st.compile(lambda x: x * settings["gain"] * args.gain)
    first, _ = step.prepare(ONE)
    settings["epoch"] = args.epoch = 1
    assert step.prepare(ONE)[0] is first


def test_counting_traces_causes_none():
    counts = argparse.Namespace(traces=0)

    @st.compile
    def step(x):
        counts.traces += 1
        return x

    for length in 1, 2, 1, 2:
        step(np.ones(length))
    assert counts.traces == 2


def test_an_annealed_global_is_told_and_becomes_an_input():
    names = program("heat = 0.0\nstep = st.compile(lambda x: x * np.exp(-heat))")
    executables = []
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        for names["heat"] in np.arange(20) / 10:
            assert names["step"](ONE) == np.float32(np.exp(-names["heat"]))
            executables.append(names["step"].prepare(ONE)[0].executable)
    assert len(told) == 1 and "whenever heat changes" in str(told[0].message)
    assert len(set(executables)) == 2


def test_a_variable_made_inside_is_refused():
    @st.compile
    def count():
        total = st.Variable(0.0)
        total.assign(total + 1)
        return total

    with pytest.raises(st.TraceError, match="make it outside"):
        count()


def test_freezing_traces_only_the_functions_that_ask():
    a, b = st.Variable(1.0), st.Variable(1.0)
    optimizers = st.SGD([a], 0.5), st.SGD([b], 0.5)
    mine, other = (st.compile(lambda o=o: o.minimize(a + b)) for o in optimizers)
    programs = mine.prepare()[0], other.prepare()[0]
    a.trainable = False
    assert other.prepare()[0] is programs[1]
    a.trainable = True
    assert mine.prepare()[0] is programs[0]
    a.trainable, optimizers[0].clip_value = False, 1.0
    mine()
    assert a.numpy() == 1 and other.prepare()[0] is programs[1]
