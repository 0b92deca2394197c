"""Losses. They take logits, average by default, and never broadcast."""

from __future__ import annotations

from striate.errors import ShapeError, StriateError
from striate.functional.activations import log_softmax, sigmoid, softmax, softplus
from striate.functional.arithmetic import class_mask
from striate.functional.eager import on_arrays
from striate.functional.options import one_of
from striate.graph import FLOAT, Broadcast, Node, Shape, Value, apply, as_node, cast, describe, where

_LEAST_MISS = 1e-12  # keeps the gradient of miss ** gamma finite where an answer is certain


def _shaped(name: str, value: Value, shape: Shape) -> Node:
    x = as_node(value)
    if x.shape != shape:
        raise ShapeError(
            f"{name} must have shape {describe(shape)}, not {describe(x.shape)}: losses never broadcast"
        )
    return x


def _floats(name: str, value: Value, shape: Shape) -> Node:
    return cast(_shaped(name, value, shape), FLOAT)


def _require_between(name: str, value: float, low: float, high: float = float("inf")) -> None:
    if not low <= value <= high:
        raise StriateError(f"{name} must lie between {low} and {high}, not {value}")


def _reduced(losses: Node, reduction: str, sample_weight: Value | None, counts: Node | None = None) -> Node:
    """`counts` is how much each loss adds to the mean's divisor, if not 1."""
    one_of("reduction", reduction, ("mean", "sum", "none"))
    if sample_weight is not None:
        weights = _floats("sample_weight", sample_weight, losses.shape)
        losses = losses * weights
        counts = weights if counts is None else weights * counts
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if losses.size == 0:
        raise ShapeError("an empty batch has no mean loss")
    if counts is None:
        return losses.mean()
    total = counts.sum()
    return losses.sum() / where(total == 0, 1.0, total)


def _class_logits(loss: str, value: Value) -> Node:
    logits = cast(value, FLOAT)
    if logits.ndim == 0 or logits.shape[-1] < 2:
        raise ShapeError(
            f"{loss} needs logits (..., classes) of two classes or more, "
            f"not {describe(logits.shape)}; for one logit, use binary_{loss}"
        )
    return logits


def _label_masks(logits: Node, labels: Value, ignore_index: int | None) -> tuple[Node, Node | None]:
    """Booleans `(..., classes)` that mark each label, and `(..., 1)` that mark the labels that count.

    The second is None if all count.
    """
    given = as_node(labels)
    if given.shape != logits.shape[:-1] and given.shape == logits.shape[:1] + logits.shape[2:]:
        raise ShapeError(
            f"the classes must be the last axis of the logits, which are {describe(logits.shape)}"
        )
    _shaped("labels", given, logits.shape[:-1])
    if ignore_index is None:
        return class_mask(given, logits.shape[-1]), None
    kept = given != ignore_index
    return class_mask(where(kept, given, 0), logits.shape[-1]) & kept[..., None], kept[..., None]


def _soft_labels(logits: Node, labels: Value, ignore_index: int | None) -> Node | None:
    given = as_node(labels)
    if given.shape != logits.shape:
        return None
    if ignore_index is not None:
        raise StriateError("ignore_index needs integer labels; with probabilities, give a sample_weight of 0")
    return cast(given, FLOAT)


def _against_labels(
    costs: Node,
    labels: Value,
    reduction: str,
    smoothing: float,
    class_weight: Value | None,
    sample_weight: Value | None,
    ignore_index: int | None,
) -> Node:
    """The loss, given what each class, (..., classes), would cost if it were the right one."""
    classes, weights = costs.shape[-1], None
    spread = smoothing / classes
    if class_weight is not None:
        weights = _floats("class_weight", class_weight, (classes,))
        costs = costs * weights

    if (targets := _soft_labels(costs, labels, ignore_index)) is not None:
        targets = targets * (1 - smoothing) + spread
        is_ruled_out = (targets == 0) & (costs == float("inf"))  # a logit of -inf; 0 * inf would be NaN
        return _reduced((where(is_ruled_out, 0.0, costs) * targets).sum(-1), reduction, sample_weight)

    chosen, kept = _label_masks(costs, labels, ignore_index)
    if smoothing:
        terms = costs * where(chosen, 1 - smoothing + spread, spread)
        terms = terms if kept is None else where(kept, terms, 0.0)
    else:
        terms = where(chosen, costs, 0.0)  # not a product, since another class's logit may be -inf
    counts = None
    if weights is not None:
        counts = where(chosen, weights, 0.0).sum(-1)
    elif kept is not None:
        counts = cast(kept[..., 0], FLOAT)
    return _reduced(terms.sum(-1), reduction, sample_weight, counts)


@on_arrays
def cross_entropy(
    logits: Value,
    labels: Value,
    *,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    class_weight: Value | None = None,
    sample_weight: Value | None = None,
    ignore_index: int | None = None,
) -> Node:
    """The softmax cross-entropy, for samples that have one class each: `-log(softmax(logits)[label])`.

    Args:
        logits: Of shape `(..., classes)`, with the classes last.
        labels: Class numbers `(...)`, or probabilities `(..., classes)`.
        reduction: "mean", "sum" or "none". The mean divides by the total weight of the samples. As in
            PyTorch, that includes `class_weight` for class numbers, and not for probabilities.
        label_smoothing: The fraction of each target that is spread evenly over all the classes.
        class_weight: A weight for each class, `(classes,)`.
        sample_weight: A weight for each label, `(...)`.
        ignore_index: A label that counts for nothing, such as 255 in a mask.
    """
    _require_between("label_smoothing", label_smoothing, 0, 1)
    costs = -log_softmax(_class_logits("cross_entropy", logits))
    return _against_labels(
        costs, labels, reduction, label_smoothing, class_weight, sample_weight, ignore_index
    )


@on_arrays
def binary_cross_entropy(
    logits: Value,
    targets: Value,
    *,
    reduction: str = "mean",
    positive_weight: float = 1.0,
    sample_weight: Value | None = None,
) -> Node:
    """The cross-entropy of `sigmoid(logits)`, for outputs that are each a yes or a no.

    Args:
        targets: Numbers from 0 to 1, of the logits' shape.
        positive_weight: A factor on the loss of positive targets, to make up for their rarity.
        sample_weight: A weight for each element, of the logits' shape. The mean divides by their total.
    """
    logits = cast(logits, FLOAT)
    targets = _floats("targets", targets, logits.shape)
    losses = targets * positive_weight * softplus(-logits) + (1 - targets) * softplus(logits)
    return _reduced(losses, reduction, sample_weight)


def _focus(miss: Node, gamma: float) -> Node:
    _require_between("gamma", gamma, 0)
    return apply("maximum", miss, _LEAST_MISS) ** gamma


@on_arrays
def focal_loss(
    logits: Value,
    labels: Value,
    *,
    gamma: float = 2.0,
    reduction: str = "mean",
    class_weight: Value | None = None,
    sample_weight: Value | None = None,
    ignore_index: int | None = None,
) -> Node:
    """`cross_entropy` times `(1 - p) ** gamma`, where p is the right class's probability.

    A larger `gamma` gives easy samples less weight. The other arguments are those of `cross_entropy`.
    """
    logs = log_softmax(_class_logits("focal_loss", logits))
    costs = -logs * _focus(1 - apply("exp", logs), gamma)
    return _against_labels(costs, labels, reduction, 0.0, class_weight, sample_weight, ignore_index)


@on_arrays
def binary_focal_loss(
    logits: Value,
    targets: Value,
    *,
    alpha: float | None = 0.25,
    gamma: float = 2.0,
    reduction: str = "mean",
    sample_weight: Value | None = None,
) -> Node:
    """`binary_cross_entropy` times `(1 - p) ** gamma`, where p is the right answer's probability.

    This is RetinaNet's loss. Targets of 1 are weighted by `alpha`, and those of 0 by `1 - alpha`. None
    weights both by 1. The other arguments are those of `binary_cross_entropy`.
    """
    logits = cast(logits, FLOAT)
    targets = _floats("targets", targets, logits.shape)
    miss = targets * sigmoid(-logits) + (1 - targets) * sigmoid(logits)
    losses = binary_cross_entropy(logits, targets, reduction="none") * _focus(miss, gamma)
    if alpha is not None:
        _require_between("alpha", alpha, 0, 1)
        losses = losses * (targets * alpha + (1 - targets) * (1 - alpha))
    return _reduced(losses, reduction, sample_weight)


def _dice(
    predicted: Node,
    targets: Node,
    per_sample: bool,
    smoothing: float,
    class_weight: Value | None,
    reduction: str,
) -> Node:
    if predicted.ndim < 3:
        raise ShapeError(f"a Dice loss needs (batch, *space, classes), not {describe(predicted.shape)}")
    _require_between("smoothing", smoothing, 0)
    summed = range(1 if per_sample else 0, predicted.ndim - 1)
    overlap, total = (predicted * targets).sum(summed), (predicted + targets).sum(summed) + smoothing
    is_empty = total == 0
    losses = where(is_empty, 0.0, 1 - (2 * overlap + smoothing) / where(is_empty, 1.0, total))
    if class_weight is None:
        return _reduced(losses, reduction, None)
    weights = _floats("class_weight", class_weight, losses.shape[-1:])
    return _reduced(losses, reduction, Broadcast(losses.shape)(weights))


@on_arrays
def dice_loss(
    logits: Value,
    labels: Value,
    *,
    per_sample: bool = True,
    smoothing: float = 1e-5,
    reduction: str = "mean",
    class_weight: Value | None = None,
    ignore_index: int | None = None,
) -> Node:
    """One minus the soft Dice coefficient, for segmentation.

    For each sample and class it is `1 - (2 * sum(p * t) + smoothing) / (sum(p) + sum(t) + smoothing)`, where
    p is the softmax of the logits, t is the one-hot target, and the sums run over the spatial axes.

    Args:
        logits: Of shape `(batch, *space, classes)`.
        labels: Class numbers `(batch, *space)`, or probabilities of the logits' shape.
        per_sample: If false, the sums run over the batch too.
        class_weight: A weight for each class, `(classes,)`.
        ignore_index: A label whose pixels count for nothing.
    """
    predicted = softmax(_class_logits("dice_loss", logits))
    if (targets := _soft_labels(predicted, labels, ignore_index)) is None:
        chosen, kept = _label_masks(predicted, labels, ignore_index)
        targets = cast(chosen, FLOAT)
        predicted = predicted if kept is None else where(kept, predicted, 0.0)
    return _dice(predicted, targets, per_sample, smoothing, class_weight, reduction)


@on_arrays
def binary_dice_loss(
    logits: Value,
    targets: Value,
    *,
    per_sample: bool = True,
    smoothing: float = 1e-5,
    reduction: str = "mean",
    class_weight: Value | None = None,
) -> Node:
    """`dice_loss` of `sigmoid(logits)`, where each channel is a mask of its own.

    The logits and the targets, which run from 0 to 1, are both `(batch, *space, channels)`.
    """
    predicted = sigmoid(logits)
    masks = _floats("targets", targets, predicted.shape)
    return _dice(predicted, masks, per_sample, smoothing, class_weight, reduction)


def _errors(predictions: Value, targets: Value) -> Node:
    predicted = cast(predictions, FLOAT)
    return predicted - _shaped("targets", targets, predicted.shape)


@on_arrays
def mean_squared_error(
    predictions: Value, targets: Value, *, reduction: str = "mean", sample_weight: Value | None = None
) -> Node:
    """The L2 loss: `(predictions - targets) ** 2`. Targets and weights have the predictions' shape."""
    errors = _errors(predictions, targets)
    return _reduced(errors * errors, reduction, sample_weight)


@on_arrays
def mean_absolute_error(
    predictions: Value, targets: Value, *, reduction: str = "mean", sample_weight: Value | None = None
) -> Node:
    """The L1 loss: `abs(predictions - targets)`. Targets and weights have the predictions' shape."""
    return _reduced(abs(_errors(predictions, targets)), reduction, sample_weight)


@on_arrays
def huber_loss(
    predictions: Value,
    targets: Value,
    *,
    delta: float = 1.0,
    reduction: str = "mean",
    sample_weight: Value | None = None,
) -> Node:
    """Half the squared error while the error is within `delta`, and a straight line beyond that.

    Outliers therefore weigh less than in `mean_squared_error`. The targets and any weights have the
    predictions' shape.
    """
    if not delta > 0:
        raise StriateError(f"delta must be above 0, not {delta}")
    distance = abs(_errors(predictions, targets))
    within = apply("minimum", distance, delta)
    return _reduced(within * (distance - 0.5 * within), reduction, sample_weight)
