"""Any other architecture: timm builds it, and Striate converts it. This needs PyTorch and timm."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from striate import nn, zoo
from striate.errors import StriateError
from striate.graph import FLOAT, Shape
from striate.interop.timm import hub
from striate.nn.tensor_file import FilePath
from striate.text import excerpt

# These arguments of timm's would have it read further files, which a configuration must not ask for.
_FILE_ARGUMENTS = ("pretrained", "checkpoint", "cache_dir")
_ROUNDING = 1e-3  # of the largest logit: how far two orders of float32 sums may differ


def require(reason: str) -> Any:
    """The timm package."""
    try:
        return import_module("timm")
    except (ImportError, OSError, RuntimeError) as error:  # the last two, if its torchvision does not fit
        raise StriateError(
            f"{reason}, so it needs PyTorch and timm: pip install torch timm ({excerpt(error)})"
        ) from error


def with_default_weights(source: FilePath) -> FilePath:
    """A hub name ends in a tag that names its weights. For timm/densenet121, timm knows the usual one."""
    owner, _, name = (hub.hub_name(source) or "").partition("/")
    if owner != "timm" or "." in name:
        return source
    if name in zoo.BACKBONES:
        return f"hf-hub:{zoo.BACKBONES[name].hub_name}"
    try:
        timm = require(str(source))
    except StriateError:
        return source
    if not timm.is_model_pretrained(name):
        return source
    return f"hf-hub:timm/{name}.{timm.models.get_pretrained_cfg(name).tag}"


def convert(config: dict[str, Any], weights: Path, shape: Shape) -> nn.Model:
    """The layers net.backbone and net.head, for samples of this shape, with their channels last."""
    import torch

    from striate.interop.torch import conversion

    module = _build(config, weights).eval()
    images = np.random.default_rng(0).normal(size=(1, *shape)).astype(FLOAT)
    classifier, given = module.get_classifier(), torch.from_numpy(images).movedim(-1, 1)
    no_head = f"the head of {config['architecture']} is not one dense layer on pooled features"
    if not isinstance(classifier, torch.nn.Linear | torch.nn.Conv2d):
        raise StriateError(no_head)
    with torch.no_grad():
        weight = classifier.weight.flatten(1).T
        bias = torch.zeros(weight.shape[1]) if classifier.bias is None else classifier.bias
        try:
            logits = module(given)
        except (AssertionError, RuntimeError) as error:
            raise StriateError(
                f"{config['architecture']} does not take this size: {excerpt(error)}"
            ) from error
        module.reset_classifier(0, **_pooling(config))
        features = module.eval()(given)
        if features.shape != (1, len(weight)):
            raise StriateError(no_head)
        if (features @ weight + bias - logits).abs().max() > _ROUNDING * logits.abs().max():
            raise StriateError(no_head)
        values = {"net.head.weight": weight.numpy(force=True), "net.head.bias": bias.numpy(force=True)}
    backbone = conversion.convert(module, images, channels_last=True)
    return nn.Model(nn.Sequential(backbone=backbone, head=nn.Dense(len(bias))), shape, values=values)


def _pooling(config: dict[str, Any]) -> dict[str, str]:
    return {"global_pool": config["global_pool"]} if "global_pool" in config else {}


def _build(config: dict[str, Any], weights: Path) -> Any:
    from safetensors.torch import load_file

    timm, name = import_module("timm"), config["architecture"]
    arguments = {"num_classes": config["num_classes"], **_pooling(config), **config.get("model_args", {})}
    if not isinstance(name, str) or not timm.is_model(name) or ":" in name:
        raise StriateError(f"timm {timm.__version__} has no architecture {name!r}")
    if refused := [key for key in arguments if key.startswith(_FILE_ARGUMENTS)]:
        raise StriateError(f"model_args must describe the network alone, but has {refused}")
    try:
        module = timm.create_model(
            name, **{"in_chans": config["pretrained_cfg"]["input_size"][0], **arguments}
        )
        module.load_state_dict(load_file(weights))
    except (AssertionError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
        raise StriateError(f"timm cannot load {weights} as {name}: {excerpt(error)}") from error
    return module
