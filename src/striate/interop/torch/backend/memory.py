"""PyTorch's tensors as our programs' memory."""

import ctypes
import weakref
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch

from striate import forks
from striate.cpu.runtime.arenas import HUGE_PAGE, new_arena
from striate.cpu.runtime.hosted import Parallel
from striate.graph import Array

IDLE_BLOCKS = 16  # enough for a GAN's calls, or a network with graph breaks


class Layout(NamedTuple):
    """A tensor with no gaps, whose axes lie in memory in some order."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    order: tuple[int, ...]  # the outermost axis first

    @staticmethod
    def like(x: torch.Tensor) -> "Layout":
        meta = torch.empty_like(torch.empty_strided(x.shape, x.stride(), device="meta"))
        order = sorted(range(x.ndim), key=lambda axis: (-meta.stride(axis), -x.shape[axis]))
        return Layout(tuple(x.shape), meta.stride(), x.dtype, tuple(order))

    def empty(self) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device="cpu")

    def arranged(self, x: torch.Tensor) -> torch.Tensor:
        """The tensor itself if it lies this way, as it nearly always does, or else a copy."""
        if x.shape != self.shape or x.dtype != self.dtype:  # generated code checks no bounds
            raise RuntimeError(
                f"expected {self.dtype} of shape {self.shape}, not {x.dtype} of {tuple(x.shape)}"
            )
        return x if x.stride() == self.strides and x.data_ptr() else self.empty().copy_(x.detach())


_idle: list[Array] = []
_choosing = forks.Lock()


def borrow_block(size: int) -> torch.Tensor:
    """Bytes that return to a pool once the tensor dies, since fresh pages cost a large part of a step."""
    if size < HUGE_PAGE // 2:
        return torch.empty(size, dtype=torch.uint8, device="cpu")
    with _choosing:
        block = _take_idle(size)
    if block is None:
        block = new_arena(size)
    lent = block[:size]
    weakref.finalize(lent, _give_back, block)
    return torch.from_numpy(lent)


def _take_idle(size: int) -> Array | None:
    """The smallest that is large enough. If there is none, the largest makes way for the new one."""
    lengths: Sequence[int] = [len(block) for block in _idle]
    if fitting := [length for length in lengths if length >= size]:
        return _idle.pop(lengths.index(min(fitting)))
    if lengths:
        del _idle[lengths.index(max(lengths))]
    return None


@torch.compiler.disable  # a tensor can die anywhere, and Dynamo would trace this there
def _give_back(block: Array) -> None:
    if len(_idle) < IDLE_BLOCKS:
        _idle.append(block)


@cache
def openmp_team() -> Parallel | None:
    """PyTorch's idle workers spin for milliseconds, so we work on those and do not compete with them."""
    parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if parallel is None or not torch.backends.openmp.is_available():
        return None
    parallel.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint
    parallel.restype = None
    return lambda routine, argument, threads: parallel(routine, argument, threads, 0)
