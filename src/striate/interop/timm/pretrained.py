"""A timm model's configuration and weights, as a Model with its preprocessing and class names."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

from striate import nn
from striate.data import Preprocessing
from striate.errors import StriateError
from striate.functional.options import PerAxis, per_axis
from striate.interop.state_dict import load_torch_weights
from striate.interop.timm import bands, hub, library
from striate.interop.timm.architectures import ARCHITECTURES
from striate.nn.tensor_file import FilePath

# These leave the network as it is in evaluation, or show in the shapes of its tensors.
_HARMLESS_ARGUMENTS = {"num_classes", "in_chans", "drop_rate", "drop_path_rate"}
_MOST_CLASSES = 10**6
_USUAL_CROP = 0.875  # timm's default: 224 of 256 pixels


@dataclass(frozen=True)
class Pretrained:
    """What `load_pretrained` returns.

    Args:
        model: Its layer `net.backbone` gives one vector an image, and the dense layer `net.head` gives
            logits.
        preprocessing: Resizes and scales pictures as the network was trained.
        classes: The class names, in the order of the logits.
    """

    model: nn.Model
    preprocessing: Preprocessing
    classes: list[str]


class _Zeros(Mapping[str, float]):
    """Zero for every variable, which saves drawing weights that are about to be replaced."""

    def __getitem__(self, path: str) -> float:
        return 0.0

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


def load_pretrained(
    source: FilePath, *, input_size: PerAxis | None = None, channels: int | None = None
) -> Pretrained:
    """Load one of timm's pretrained networks, with its preprocessing and class names.

    Args:
        source: A Hugging Face hub name, such as "timm/resnet18.a1_in1k", or a folder with config.json and
            model.safetensors.
        input_size: One number or `(height, width)`, in place of the size that the network was trained at.
        channels: Another number of input channels. They share out the first layer's weights, and can then
            learn their own.
    """
    source = library.with_default_weights(source)
    path = hub.find(source, hub.CONFIG)
    try:
        config = json.loads(path.read_bytes())
        obstacle, preprocessing, classes = _obstacle(config), _preprocessing(config), _classes(config)
        if obstacle:
            library.require(obstacle)
    except StriateError as error:
        raise StriateError(f"cannot load {source}: {error}") from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise StriateError(f"the {hub.CONFIG} of {source} is not one that timm wrote ({error!r})") from None
    if input_size is not None:
        shape = *per_axis("size", input_size, 2), preprocessing.shape[-1]
        preprocessing = replace(preprocessing, shape=shape)
    if obstacle:
        model = library.convert(config, hub.find(source, hub.WEIGHTS), preprocessing.shape)
        net = None
    else:
        backbone, modules = ARCHITECTURES[config["architecture"]]()
        net = nn.Sequential(backbone=backbone, head=nn.Dense(len(classes)))
        model = nn.Model(net, preprocessing.shape, values=_Zeros())
        load_torch_weights(model, hub.find(source, hub.WEIGHTS), order=modules)
    if channels is None or channels == preprocessing.shape[-1]:
        return Pretrained(model, preprocessing, classes)
    return Pretrained(bands.widened(model, net, channels), bands.rescaled(preprocessing, channels), classes)


def _obstacle(config: dict[str, Any]) -> str | None:
    """Why none of Striate's own architectures will do, if none will."""
    if (name := config["architecture"]) not in ARCHITECTURES:
        return f"its architecture is {name!r}, which Striate takes from timm"
    changes = sorted(config.get("model_args", {}).keys() - _HARMLESS_ARGUMENTS)
    if config.get("global_pool", "avg") != "avg":
        changes.append("global_pool")
    return f"it changes {name} in ways that only timm follows: {changes}" if changes else None


def _preprocessing(config: dict[str, Any]) -> Preprocessing:
    given = config["pretrained_cfg"]
    channels, height, width = given["input_size"]
    mode, fraction = given.get("crop_mode", "center"), given.get("crop_pct", _USUAL_CROP)
    if mode != "center" and (mode, fraction) != ("squash", 1):
        raise StriateError(f"its crop_mode is {mode!r}, and Striate has only 'center'")
    return Preprocessing(
        shape=(height, width, channels),
        resize="crop" if mode == "center" else "stretch",
        filter=given["interpolation"],
        crop_fraction=fraction,
        units="bytes",
        mean=tuple(255 * value for value in given["mean"]),
        std=tuple(255 * value for value in given["std"]),
    )


def _classes(config: dict[str, Any]) -> list[str]:
    count = config.get("num_classes", config["pretrained_cfg"].get("num_classes"))
    if not 1 <= count <= _MOST_CLASSES:
        raise StriateError(f"it must have from 1 to {_MOST_CLASSES:,} classes, not {count}")
    places = config, config["pretrained_cfg"]  # timm lets the outer names replace the inner
    found = (place.get(key) for place in places for key in ("label_names", "labels"))
    names = next(filter(None, found), None)
    if names is None:
        return imagenet_classes() if count == 1000 else list(map(str, range(count)))
    if isinstance(names, dict):
        names = [names.get(str(number), number) for number in range(count)]
    if len(set(map(str, names))) != count or len(names) != count:
        raise StriateError(f"its label_names must be {count} different names")
    return list(map(str, names))


def imagenet_classes() -> list[str]:
    lines = (files("striate.interop.timm") / "imagenet_classes.txt").read_text("utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]
