"""What contractions ask memory for, on behalf of the kernels after them."""

import pytest

from striate.codegen import TARGETS
from striate.cpu.ir.formulas import combine
from striate.cpu.ir.views import allocate
from striate.cpu.schedule import calls
from striate.cpu.schedule.prefetching import LINES, with_prefetches
from striate.cpu.tuning import FLOAT_BYTES, LINE_BYTES
from striate.graph import FLOAT


def asked_for(floats, rows, target):
    """Of each of a residual sum's buffers, the bytes that a product before it asks for. Also its paces."""
    nest = rows, 256, 256
    product = [allocate(shape).broadcast(nest) for shape in ((rows, 1, 256), (rows, 256, 1), (256, 256))]
    out, first, second = cold = [allocate((8, floats)).cut(1) for _ in range(3)]
    slice_calls = [
        calls.contraction(*product, target),
        calls.assignment(out, combine("add", (first, second), FLOAT), target),
    ]
    kernel, operands, _ = with_prefetches(slice_calls, {view.buffer for view in product}, target)[0]
    streams = list(zip(operands[len(product) :], kernel.prefetches, strict=True))
    paces = [sum(pace for stream, pace in streams if stream.buffer is view.buffer) for view in cold]
    return [pace * kernel.iterations for pace in paces], kernel.prefetches


@pytest.mark.parametrize("target", ["avx2", "avx512"])
@pytest.mark.parametrize("floats", [2**14, 2**19])
def test_a_long_product_asks_for_all_of_a_slice_even_one_larger_than_the_second_cache(floats, target):
    asked, _ = asked_for(floats, 600, TARGETS[target])
    assert min(asked) >= FLOAT_BYTES * floats


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_a_short_product_asks_no_faster_than_memory_delivers(target):
    _, paces = asked_for(2**19, 6, TARGETS[target])
    assert sum(paces) == LINES * LINE_BYTES
