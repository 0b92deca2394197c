"""Arithmetic is NumPy's, at the edges too, on every back end."""

import math
import operator

import numpy as np
import pytest
from back_ends import on_each_back_end
from numpy.testing import assert_allclose, assert_array_equal

import striate as st

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's own, on overflow and NaN

SIZES = [0, 1e-30, 1e-7, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 15, 88, 255, 1e4, 2**23 - 0.5, 123456792, 1e9, 1e30]
FLOATS = np.float32([*SIZES, 3.4e38, math.inf, math.nan])
FLOATS = np.concatenate([FLOATS, -FLOATS])
INTEGERS = np.int64([0, 1, 2, 3, 7, 15, 39, 63, 64, 65, 255, 2**24 + 1, 2**31, 2**53 + 1, 2**63 - 1])
INTEGERS = np.concatenate([INTEGERS, -INTEGERS, [-(2**63)]])
BOOLS = np.array([False, True])
TINY = np.finfo(np.float32).tiny  # anything smaller is flushed to zero


def pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values, indexing="ij")]


def assert_as_numpy(functions, *arrays, ulps=0):
    """Each function takes `st` or `np`, and then the arrays. Inexact ones are compared with float64."""
    ours = on_each_back_end(lambda *xs: {name: f(st, *xs) for name, f in functions.items()}, *arrays)
    for name, function in functions.items():
        expected = function(np, *arrays)
        dtype = expected.dtype
        if ulps:
            expected = function(np, *(x.astype(np.float64) for x in arrays)).astype(dtype)
        for back_end, results in ours.items():
            actual, what = results[name], f"{name} on {back_end}"
            assert actual.dtype == dtype, what
            if dtype == np.float32:
                assert_allclose(actual, expected, rtol=ulps * 2.0**-23, atol=TINY, err_msg=what)
            else:
                assert_array_equal(actual, expected, err_msg=what)


def operators(names):
    return {name: lambda m, *xs, name=name: getattr(operator, name)(*xs) for name in names.split()}


def functions(names):
    return {name: lambda m, *xs, name=name: getattr(m, name)(*xs) for name in names.split()}


def test_bitwise_operators_on_integers():
    assert_as_numpy({"and": lambda m, x: x & 1, "or": lambda m, x: 4 | x, "not": lambda m, x: ~x}, INTEGERS)
    assert_as_numpy(operators("and_ or_ xor lshift rshift"), *pairs(INTEGERS))


def test_bitwise_operators_refuse_floats():
    with pytest.raises(st.TraceError, match="integers and booleans"):
        st.compile(lambda x: x & 1)(FLOATS)


def test_booleans_stay_booleans():
    others = {
        "where": lambda m, a, b: ~m.where(a, b, ~b),
        "abs": lambda m, a, b: abs(a),
        "max": lambda m, a, b: ~a.reshape(2, 2).max(1),
        "min": lambda m, a, b: ~b.reshape(2, 2).min(0),
    }
    assert_as_numpy(operators("and_ or_ xor add mul") | functions("maximum minimum") | others, *pairs(BOOLS))


def test_arithmetic_on_integers():
    binary = operators("add sub mul floordiv mod lt le eq ne") | functions("maximum minimum")
    assert_as_numpy(binary, *pairs(INTEGERS))
    unary = operators("neg pos abs") | functions("sign round isnan isinf isfinite")
    assert_as_numpy(unary | {"min": lambda m, x: x.min(), "rmod": lambda m, x: divmod(100, x)[1]}, INTEGERS)
    for rounding in st.floor, st.ceil, st.trunc:
        assert_array_equal(rounding(INTEGERS), INTEGERS)


def test_exact_arithmetic_on_floats():
    binary = operators("add sub mul truediv floordiv mod lt le eq ne") | functions("maximum minimum")
    assert_as_numpy(binary, *pairs(FLOATS))
    unary = operators("neg abs") | functions("floor ceil trunc round sign sqrt isnan isinf isfinite")
    assert_as_numpy(unary | {"decimals": lambda m, x: m.round(x / 3, 2)}, FLOATS)


def test_remainders_and_quotients_of_any_size():
    random = np.random.default_rng(0)
    a = np.float32(random.normal(size=4000) * 10 ** random.uniform(-8, 18, 4000))
    b = np.float32(random.normal(size=4000) * 10 ** random.uniform(-8, 8, 4000))
    assert_as_numpy(operators("floordiv mod"), a, b)
    assert_as_numpy({"/": lambda m, x: x / 41}, np.arange(4100, dtype=np.float32))
    by_constants = {
        "%": lambda m, x: x % 7,
        "//": lambda m, x: x // 0.1,
        "divmod": lambda m, x: divmod(x, -3)[1],
    }
    assert_as_numpy(by_constants, np.concatenate([FLOATS, a]))


def test_powers_of_integers():
    base, exponent = pairs(INTEGERS)
    assert_as_numpy(operators("pow"), base[exponent >= 0], exponent[exponent >= 0])
    assert_as_numpy({n: lambda m, x, n=n: x**n for n in (0, 1, 3, np.int64(2), 9, 39)}, INTEGERS)
    assert st.compile(lambda n: 2**-n)(np.arange(3)).tolist() == [1, 0.5, 0.25]


def test_a_power_that_float32_holds_is_exact():
    cases = {
        "2 ** n": lambda m, n: (2.0**n).astype("int64"),
        "10 ** n": lambda m, n: 10 ** m.minimum(n, 10),
        "-3 ** n": lambda m, n: (-3) ** m.minimum(n, 15),
        "roots": lambda m, n: (n * n) ** 1.5,
    }
    assert_as_numpy(cases, np.arange(63, dtype=np.float32))


def test_powers_of_floats():
    assert_as_numpy(operators("pow"), *pairs(FLOATS), ulps=1)
    assert_as_numpy({n: lambda m, x, n=n: x**n for n in (0, 1, 2, 7, -1, -2, -0.5, 9, 1.75)}, FLOATS, ulps=3)


def test_sin_and_cos_of_any_size():
    random = np.random.default_rng(0)
    anywhere = random.normal(size=20_000) * 10 ** random.uniform(-3, 37, 20_000)
    near_zeros = np.arange(-12_000, 12_000) * (math.pi / 2)
    x = np.concatenate([FLOATS, anywhere, near_zeros, [7.729179e28]]).astype(np.float32)
    assert_as_numpy(functions("cos"), x, ulps=3)
    assert_as_numpy(functions("sin tan"), x, ulps=3)


def test_exp_log_and_their_kin():
    x = np.concatenate([FLOATS, np.linspace(-90, 90, 2001), np.linspace(-2, 2, 2001)]).astype(np.float32)
    assert_as_numpy(functions("exp log log1p tanh"), x, ulps=5)


@pytest.mark.parametrize("dtype", [np.uint8, "int8", np.int16, np.uint32, np.uint64, np.float16])
def test_a_dtype_that_no_value_has_is_refused(dtype):
    with pytest.raises(st.TraceError, match=f"cannot become {np.dtype(dtype)}"):
        st.compile(lambda x: x.astype(dtype))(np.float32([300.7]))


def test_casts():
    casts = {
        "bool": lambda m, x: x.astype(bool),
        "float32": lambda m, x: x.astype("float32"),
        "int32": lambda m, x: x.astype(np.int32).astype(np.int64),
    }
    assert_as_numpy(casts, INTEGERS)
    assert_as_numpy(casts | {"int64": lambda m, x: x.astype(int)}, FLOATS[abs(FLOATS) < 2**31])


def test_a_zeroth_power_has_no_slope_at_zero():
    for name, slopes in on_each_back_end(lambda x: st.grad((x**0.0).sum(), [x])[0], np.zeros(3)).items():
        assert slopes.tolist() == [0, 0, 0], name


SLOPES = {  # a function, a point, and the slope there
    "x ** 0": (lambda x: x**0, 0, 0),
    "x ** [0, 1, 2]": (lambda x: x ** np.float32([0, 1, 2]), 0, 1),
    "x ** 2.5": (lambda x: x**2.5, 0, 0),
    "x ** -3": (lambda x: x**-3, 1e-7, -3e28),
    "x ** -2": (lambda x: x**-2, 0, -math.inf),
    "x ** 9": (lambda x: x**9, -2, 2304),
    "0 ** x": (lambda x: 0.0**x, 2, 0),
    "cos near 0": (st.cos, 1e-6, -1e-6),
    "cos far out": (st.cos, 1e9, -math.sin(1e9)),
    "x % 7": (lambda x: x % 7, 123456792, 1),
    "-7 % x": (lambda x: -7 % x, 2, 4),
    "x // 0": (lambda x: x + x // 0, 1, 1),
    "a second derivative": (lambda x: st.grad((x ** np.float32([1, 2])).sum(), [x])[0], 0, 2),
}


def test_gradients_at_the_edges():
    def slopes(points):
        return {name: st.grad(SLOPES[name][0](x).sum(), [x])[0] for name, x in points.items()}

    points = {name: np.float32([point]) for name, (_, point, _) in SLOPES.items()}
    for back_end, results in on_each_back_end(slopes, points).items():
        for name, (_, _, slope) in SLOPES.items():
            assert_allclose(results[name], slope, rtol=1e-6, err_msg=f"{name} on {back_end}")


def test_erf_sigmoid_and_tanh_keep_their_digits_and_reach_their_limits():
    x = np.concatenate([FLOATS, np.linspace(-20, 20, 4001, dtype=np.float32)])
    wide = x.astype(np.float64)
    expected = [np.vectorize(math.erf)(wide), 1 / (1 + np.exp(-wide)), np.tanh(wide)]
    results = st.compile(lambda x: [st.erf(x), st.sigmoid(x), st.tanh(x)])(x)
    for found, exact in zip(results, expected, strict=True):
        assert_allclose(found, exact, rtol=8 * 2.0**-23, atol=TINY)
        assert_array_equal(found[abs(x) > 100], np.round(exact[abs(x) > 100]))
