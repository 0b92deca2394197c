"""Soft labels, ignored labels and the losses of dense tasks, against their formulas in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import check, normal

import striate as st

LOGITS = normal(3, 5, 7, 4) * 3
LABELS = np.random.default_rng(0).integers(4, size=(3, 5, 7))
HOLED = np.where(normal(3, 5, 7) > 0.5, 255, LABELS)
SOFT = np.random.default_rng(0).dirichlet(np.ones(4), (3, 5, 7)).astype(np.float32)
WEIGHTS = np.float32([0.5, 2, 0, 1])


def test_soft_labels():
    check(
        lambda z, t: st.cross_entropy(z, t, label_smoothing=0.2, class_weight=WEIGHTS),
        lambda z, t: -(jax.nn.log_softmax(z) * (t * 0.8 + 0.05) * WEIGHTS).sum(-1).mean(),
        LOGITS,
        SOFT,
    )
    assert st.cross_entropy([[0.0, -np.inf]], [[1.0, 0.0]]) == 0


@pytest.mark.parametrize(("smoothing", "weights"), [(0, None), (0.2, WEIGHTS)])
def test_ignored_labels(smoothing, weights):
    def formula(z, y):
        marks, factors = jax.nn.one_hot(y, 4), 1 if weights is None else weights
        targets = (marks * (1 - smoothing) + smoothing / 4) * (y != 255)[..., None]
        return -(jax.nn.log_softmax(z) * targets * factors).sum() / (marks * factors).sum()

    options = {"label_smoothing": smoothing, "class_weight": weights, "ignore_index": 255}
    check(lambda z, y: st.cross_entropy(z, y, **options), formula, LOGITS, HOLED)
    assert st.cross_entropy(LOGITS, np.full_like(LABELS, 255), **options) == 0


def test_absolute_and_huber():
    check(st.mean_absolute_error, lambda a, b: abs(a - b).mean(), LOGITS, SOFT)
    check(
        lambda a, b: st.huber_loss(a, b, delta=1.5, reduction="none"),
        lambda a, b: jnp.where(abs(a - b) < 1.5, (a - b) ** 2 / 2, 1.5 * (abs(a - b) - 0.75)),
        LOGITS,
        SOFT,
    )


@pytest.mark.parametrize("gamma", [0.5, 2.0])
def test_focal(gamma):
    def of_classes(z, y):
        p = jax.nn.softmax(z)
        return -(jax.nn.one_hot(y, 4) * (1 - p) ** gamma * jnp.log(p)).sum() / (y != 255).sum()

    def binary(z, t):
        p = jax.nn.sigmoid(z)
        entropy, right = -t * jnp.log(p) - (1 - t) * jnp.log1p(-p), p * t + (1 - p) * (1 - t)
        return (entropy * (1 - right) ** gamma * (0.25 * t + 0.75 * (1 - t))).mean()

    check(lambda z, y: st.focal_loss(z, y, gamma=gamma, ignore_index=255), of_classes, LOGITS, HOLED)
    check(lambda z, t: st.binary_focal_loss(z, t, gamma=gamma), binary, LOGITS, SOFT)

    @st.compile
    def gradient(z):
        loss = st.focal_loss(z, [0], gamma=gamma) + st.binary_focal_loss(z, [[1, 0]], gamma=gamma)
        return st.grad(loss, [z])

    assert np.abs(gradient(np.float32([[200, -200]]))).max() < 1e-9


@pytest.mark.parametrize("per_sample", [True, False])
def test_dice(per_sample):
    def dice(p, t):
        axes = (1, 2) if per_sample else (0, 1, 2)
        return 1 - (2 * (p * t).sum(axes) + 1) / (p.sum(axes) + t.sum(axes) + 1)

    def of_classes(z, y):
        losses = dice(jax.nn.softmax(z) * (y != 255)[..., None], jax.nn.one_hot(y, 4))
        return (losses @ WEIGHTS).mean() / WEIGHTS.sum()

    options = {"per_sample": per_sample, "smoothing": 1}
    ours = lambda z, y: st.dice_loss(z, y, class_weight=WEIGHTS, ignore_index=255, **options)  # noqa: E731
    check(ours, of_classes, LOGITS, HOLED)
    check(
        lambda z, t: st.binary_dice_loss(z, t, reduction="none", **options),
        lambda z, t: dice(jax.nn.sigmoid(z), t),
        LOGITS,
        SOFT,
    )


MISTAKES = {
    "label 255 is out of range": lambda: st.cross_entropy(LOGITS, HOLED, ignore_index=-100),
    "needs integer labels": lambda: st.cross_entropy(LOGITS, SOFT, ignore_index=0),
    "must be the last axis": lambda: st.dice_loss(LOGITS.transpose(0, 3, 1, 2), LABELS),
    "use binary_dice_loss": lambda: st.dice_loss(LOGITS[..., :1], LABELS),
    "delta must": lambda: st.huber_loss(LOGITS, SOFT, delta=0),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(st.StriateError, match=message):
        MISTAKES[message]()
