"""Inception v3 (Szegedy and others, 2016), without its auxiliary classifier."""

from collections.abc import Callable
from functools import partial

from striate import nn
from striate.functional.options import PerAxis

# unit(timm's name, filters, size) makes a layer. Layers are made in the order in which they are used.
Unit = Callable[..., nn.Layer]


def inception_v3() -> tuple[nn.Layer, list[str]]:
    modules: list[str] = []

    def unit(
        prefix: str, name: str, filters: int, size: PerAxis, stride: int = 1, *, valid: bool = False
    ) -> nn.Layer:
        modules.extend([f"{prefix}{name}.conv", f"{prefix}{name}.bn"])
        conv = nn.Conv(
            filters, size, stride=stride, padding="valid" if valid or stride > 1 else "same", bias=False
        )
        return nn.Sequential(conv, nn.BatchNorm(eps=1e-3), nn.ReLU())

    def mixed(name: str) -> Unit:
        return partial(unit, f"Mixed_{name}.branch")

    stem = partial(unit, "Conv2d_")
    backbone = nn.Sequential(
        stem("1a_3x3", 32, 3, 2),
        stem("2a_3x3", 32, 3, valid=True),
        stem("2b_3x3", 64, 3),
        nn.MaxPool(3, stride=2),
        stem("3b_1x1", 80, 1),
        stem("4a_3x3", 192, 3, valid=True),
        nn.MaxPool(3, stride=2),
        *(_square(mixed(name), pooled) for name, pooled in [("5b", 32), ("5c", 64), ("5d", 64)]),
        _first_halving(mixed("6a")),
        *(
            _factored(mixed(name), width)
            for name, width in [("6b", 128), ("6c", 160), ("6d", 160), ("6e", 192)]
        ),
        _second_halving(mixed("7a")),
        _forked(mixed("7b")),
        _forked(mixed("7c")),
        nn.GlobalAvgPool(),
    )
    return backbone, [*modules, "fc"]


def _chain(unit: Unit, name: str, *steps: tuple[PerAxis, ...]) -> nn.Layer:
    """Units of these filters, sizes and strides, numbered from 1."""
    return nn.Sequential(*(unit(f"{name}_{number}", *step) for number, step in enumerate(steps, start=1)))


def _pooled(unit: Unit, filters: int) -> nn.Layer:
    return nn.Sequential(nn.AvgPool(3, stride=1, padding=1), unit("_pool", filters, 1))


def _square(unit: Unit, pooled: int) -> nn.Layer:
    return nn.Branches(
        unit("1x1", 64, 1),
        _chain(unit, "5x5", (48, 1), (64, 5)),
        _chain(unit, "3x3dbl", (64, 1), (96, 3), (96, 3)),
        _pooled(unit, pooled),
    )


def _first_halving(unit: Unit) -> nn.Layer:
    return nn.Branches(
        unit("3x3", 384, 3, 2), _chain(unit, "3x3dbl", (64, 1), (96, 3), (96, 3, 2)), nn.MaxPool(3, stride=2)
    )


def _factored(unit: Unit, width: int) -> nn.Layer:
    """A 7x7 window as a row and a column."""
    row, column = (1, 7), (7, 1)
    return nn.Branches(
        unit("1x1", 192, 1),
        _chain(unit, "7x7", (width, 1), (width, row), (192, column)),
        _chain(unit, "7x7dbl", (width, 1), (width, column), (width, row), (width, column), (192, row)),
        _pooled(unit, 192),
    )


def _second_halving(unit: Unit) -> nn.Layer:
    return nn.Branches(
        _chain(unit, "3x3", (192, 1), (320, 3, 2)),
        _chain(unit, "7x7x3", (192, 1), (192, (1, 7)), (192, (7, 1)), (192, 3, 2)),
        nn.MaxPool(3, stride=2),
    )


def _forked(unit: Unit) -> nn.Layer:
    def fork(name: str) -> nn.Layer:
        return nn.Branches(unit(f"{name}a", 384, (1, 3)), unit(f"{name}b", 384, (3, 1)))

    return nn.Branches(
        unit("1x1", 320, 1),
        nn.Sequential(unit("3x3_1", 384, 1), fork("3x3_2")),
        nn.Sequential(_chain(unit, "3x3dbl", (448, 1), (384, 3)), fork("3x3dbl_3")),
        _pooled(unit, 192),
    )
