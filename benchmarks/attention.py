"""Attention, forward and backward, against PyTorch's scaled_dot_product_attention.

python -m benchmarks.attention [--seconds 0.4] [--threads 2] [--only NAME] [--profile]
"""

import argparse

import numpy as np

from benchmarks.operations import set_up
from benchmarks.timing import interleave

# (batch, heads, positions, width of a head), and whether it is causal
CASES = [
    ((8, 4, 1024, 16), False),
    ((8, 4, 1024, 32), False),
    ((4, 4, 1024, 64), False),
    ((4, 4, 1024, 64), True),
    ((32, 4, 64, 32), False),
]


def compare(name: str, shape: tuple[int, ...], causal: bool, options: argparse.Namespace) -> None:
    import torch

    import striate as st

    *arrays, upstream = np.random.default_rng(0).standard_normal((4, *shape), np.float32)
    tensors = [torch.from_numpy(array).requires_grad_() for array in arrays]

    @st.compile
    def ours(upstream, *operands):
        result = st.attention(*operands, causal=causal)
        return result, *st.grad((result * upstream).sum(), operands)

    def theirs():
        result = torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=causal)
        return result, *torch.autograd.grad(result, tensors, torch.from_numpy(upstream))

    for mine, other in zip(ours(upstream, *arrays), theirs(), strict=True):
        np.testing.assert_allclose(mine, other.detach(), atol=1e-4)
    times = interleave({"striate": lambda: ours(upstream, *arrays), "pytorch": theirs}, options.seconds)
    mine, other = times["striate"], times["pytorch"]
    print(f"| {name} | {mine:.2f} | {other:.2f} | {other / mine:.2f} |")
    if options.profile:
        print(st.profile(ours, upstream, *arrays))


def main() -> None:
    options = set_up(__doc__)
    print("| Batch, heads, positions, width | Striate, ms | PyTorch, ms | Ratio |\n| --- | --- | --- | --- |")
    for shape, causal in CASES:
        name = "x".join(map(str, shape)) + (", causal" if causal else "")
        if options.only in name:
            compare(name, shape, causal, options)


if __name__ == "__main__":
    main()
