"""Losses. They take logits, average by default, and never broadcast."""

from __future__ import annotations

from striate.errors import ShapeError, StriateError
from striate.functional.activations import log_softmax, softplus
from striate.functional.arithmetic import class_mask
from striate.functional.eager import on_arrays
from striate.functional.options import one_of
from striate.graph import FLOAT, Node, Shape, Value, as_node, cast, describe, where


def _shaped(name: str, value: Value, shape: Shape) -> Node:
    x = as_node(value)
    if x.shape != shape:
        raise ShapeError(
            f"{name} must have shape {describe(shape)}, not {describe(x.shape)}: losses never broadcast"
        )
    return x


def _reduced(losses: Node, reduction: str, sample_weight: Value | None, share: Node | None = None) -> Node:
    """`share` is how much each loss counts towards the mean's divisor, if not 1."""
    one_of("reduction", reduction, ("mean", "sum", "none"))
    if sample_weight is not None:
        weights = cast(_shaped("sample_weight", sample_weight, losses.shape), FLOAT)
        losses, share = losses * weights, weights if share is None else weights * share
    if reduction != "mean":
        return losses.sum() if reduction == "sum" else losses
    if losses.size == 0:
        raise ShapeError("an empty batch has no mean loss")
    if share is None:
        return losses.mean()
    total = share.sum()
    return losses.sum() / where(total == 0, 1.0, total)


@on_arrays
def cross_entropy(
    logits: Value,
    labels: Value,
    *,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    class_weight: Value | None = None,
    sample_weight: Value | None = None,
) -> Node:
    """-log softmax(logits)[label], for logits (..., classes) and integer labels (...).

    `label_smoothing` spreads that share of each target evenly over the classes. With `class_weight`,
    (classes,), or `sample_weight`, (...), the mean divides by the total weight, as in PyTorch.
    """
    logits = cast(logits, FLOAT)
    if logits.ndim == 0 or logits.shape[-1] < 2:
        raise ShapeError(
            f"cross_entropy needs logits (..., classes) of two classes or more, "
            f"not {describe(logits.shape)}; for one logit, use binary_cross_entropy"
        )
    if not 0 <= label_smoothing <= 1:
        raise StriateError(f"label_smoothing must lie between 0 and 1, not {label_smoothing}")
    classes = logits.shape[-1]
    chosen = class_mask(_shaped("labels", labels, logits.shape[:-1]), classes)
    surprise, share = -log_softmax(logits), None
    if class_weight is not None:
        weights = cast(_shaped("class_weight", class_weight, (classes,)), FLOAT)
        surprise, share = surprise * weights, where(chosen, weights, 0.0).sum(-1)
    if label_smoothing:
        spread = label_smoothing / classes
        terms = surprise * where(chosen, 1 - label_smoothing + spread, spread)
    else:
        terms = where(chosen, surprise, 0.0)  # not a product, since another class's logit may be -inf
    return _reduced(terms.sum(-1), reduction, sample_weight, share)


@on_arrays
def binary_cross_entropy(
    logits: Value,
    targets: Value,
    *,
    reduction: str = "mean",
    positive_weight: float = 1.0,
    sample_weight: Value | None = None,
) -> Node:
    """The cross-entropy of sigmoid(logits) against targets from 0 to 1, of the same shape."""
    logits = cast(logits, FLOAT)
    targets = cast(_shaped("targets", targets, logits.shape), FLOAT)
    losses = targets * positive_weight * softplus(-logits) + (1 - targets) * softplus(logits)
    return _reduced(losses, reduction, sample_weight)


@on_arrays
def mean_squared_error(
    predictions: Value, targets: Value, *, reduction: str = "mean", sample_weight: Value | None = None
) -> Node:
    """The squared difference of two values of the same shape."""
    predictions = cast(predictions, FLOAT)
    errors = predictions - _shaped("targets", targets, predictions.shape)
    return _reduced(errors * errors, reduction, sample_weight)
