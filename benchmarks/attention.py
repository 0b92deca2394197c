"""Attention, forward and backward, against PyTorch's scaled_dot_product_attention.

python -m benchmarks.attention [--seconds 1] [--threads 2] [--profile]
"""

import argparse

import numpy as np

from benchmarks.timing import ALLOCATOR, interleave, restart_with

# (batch, heads, positions, width of a head), and whether it is causal
CASES = [
    ((8, 4, 1024, 16), False),
    ((8, 4, 1024, 32), False),
    ((4, 4, 1024, 64), False),
    ((4, 4, 1024, 64), True),
    ((32, 4, 64, 32), False),
]


def compare(shape: tuple[int, ...], causal: bool, options: argparse.Namespace) -> None:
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
    name = "x".join(map(str, shape)) + (", causal" if causal else "")
    mine, other = times["striate"], times["pytorch"]
    print(f"| {name} | {mine:.2f} | {other:.2f} | {other / mine:.2f} |")
    if options.profile:
        print(st.profile(ours, upstream, *arrays))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    restart_with(ALLOCATOR)

    import torch

    import striate as st

    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads)
    st.set_threads(options.threads)
    print("| Batch, heads, positions, width | Striate, ms | PyTorch, ms | Ratio |\n| --- | --- | --- | --- |")
    for shape, causal in CASES:
        compare(shape, causal, options)


if __name__ == "__main__":
    main()
