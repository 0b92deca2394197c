"""Muon's orthogonalisation for PyTorch's side, with the same saving on oblong matrices that Striate has.

`torch.optim.Muon` takes no convolutions, and works in bfloat16, which AVX2 lacks.
"""

import torch

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
OBLONG, MOST_ROUNDS_AT_ONCE = 3, 3


def orthogonalized(matrix: torch.Tensor, rounds: int = 5) -> torch.Tensor:
    """Of a matrix with one row a filter."""
    at_once = MOST_ROUNDS_AT_ONCE if matrix.shape[1] >= OBLONG * len(matrix) else 1
    x = matrix / matrix.norm().clamp(min=1e-7)
    for done in range(0, rounds, at_once):
        x = _factor(x @ x.T, min(at_once, rounds - done)) @ x
    return x


def _factor(gram: torch.Tensor, rounds: int) -> torch.Tensor:
    a, b, c = NEWTON_SCHULZ
    first = torch.addmm(gram, gram, gram, beta=b, alpha=c)
    first.diagonal().add_(a)
    return first if rounds == 1 else first @ _factor(first @ gram @ first, rounds - 1)
