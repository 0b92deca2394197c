"""Final activations, and the calibration that makes their probabilities mean what they say."""

from typing import Any

import numpy as np

from striate import functional
from striate.graph import Array, Node

_NEWTON_STEPS = 25
_HALVINGS = 20
_CLOSE_ENOUGH = 1e-6
SCALE_LIMITS = 0.05, 20.0  # a scale stays positive, so that calibrating never changes the order of answers


def softmax(logits: Any) -> Any:
    """Of a traced value; or of an array, in float64 and with nothing to compile."""
    if isinstance(logits, Node):
        return functional.softmax(logits)
    return np.exp(log_softmax(logits))


def sigmoid(logits: Any) -> Any:
    """Of a traced value or of an array."""
    if isinstance(logits, Node):
        return functional.sigmoid(logits)
    return (1 + np.tanh(logits / 2)) / 2


def softplus(x: Any) -> Any:
    """Of a traced value or of an array."""
    return functional.softplus(x) if isinstance(x, Node) else np.logaddexp(0, x)


def log_softmax(logits: Array) -> Array:
    shifted = np.subtract(logits, logits.max(-1, keepdims=True), dtype=np.float64)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def calibrate(terms: Array, truth: Array, start: tuple[float, ...]) -> Array:
    """The coefficients c under which softmax(c[0] * terms[0] + c[1] * terms[1] + ...) best predicts `truth`.

    `terms` is (coefficients, samples, classes). Two things keep a few samples from proving too much: a unit
    normal prior around `start`, and targets that allow for one more sample, of any class (after Platt, 1999).
    """
    _, count, classes = terms.shape
    doubt = 1 / (count + 1)
    targets = np.tile(doubt * np.bincount(truth, minlength=classes) / count, (count, 1))
    targets[np.arange(count), truth] += 1 - doubt

    def evaluate(coefficients: Array) -> tuple[float, Array]:
        logs = log_softmax(np.einsum("c,cnk->nk", coefficients, terms))
        return ((coefficients - start) ** 2).sum() / 2 - (targets * logs).sum(), np.exp(logs)

    coefficients = np.array(start)
    cost, probabilities = evaluate(coefficients)
    for _ in range(_NEWTON_STEPS):
        gradient = coefficients - start + np.einsum("cnk,nk->c", terms, probabilities - targets)
        centred = terms - np.einsum("cnk,nk->cn", terms, probabilities)[..., None]
        hessian = np.eye(len(start)) + np.einsum("cnk,dnk->cd", centred * probabilities, centred)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < _CLOSE_ENOUGH:
            break
        for _ in range(_HALVINGS):
            new_cost, probabilities = evaluate(coefficients - step)
            if new_cost <= cost:
                break
            step /= 2
        coefficients, cost = coefficients - step, new_cost
    return coefficients
