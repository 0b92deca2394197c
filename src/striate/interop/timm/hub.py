"""Finds a model's files: in a folder, in the hub's cache, or on the Hugging Face hub."""

import os
import re
from pathlib import Path

from striate.errors import StriateError
from striate.nn.tensor_file import FilePath

CONFIG, WEIGHTS = "config.json", "model.safetensors"
_PREFIX = "hf-hub:"  # as timm spells it
_FILE_SUFFIXES = (".safetensors", ".onnx", ".json", ".bin", ".pt", ".pth")


def is_pretrained(source: FilePath) -> bool:
    """Whether `source` is for `load_pretrained`: a Hugging Face hub name, or a folder with a config.json."""
    return hub_name(source) is not None or (Path(source) / CONFIG).is_file()


def hub_name(source: FilePath) -> str | None:
    """A mistyped `runs/model` looks like a hub name, so any owner but timm takes a prefix."""
    text = os.fspath(source)
    if text.startswith(_PREFIX):
        return text.removeprefix(_PREFIX)
    may_be_local = Path("timm").exists() or text.endswith(_FILE_SUFFIXES)
    return text if re.fullmatch(r"timm/\w[\w.-]*(@[\w./-]+)?", text) and not may_be_local else None


def find(source: FilePath, filename: str) -> Path:
    if (name := hub_name(source)) is not None:
        return _fetch(name, filename)
    if not Path(source).exists():
        raise StriateError(
            f"No such file or folder: {source}. Give a folder with timm's {CONFIG} and {WEIGHTS}, "
            f"or a hub name: timm/NAME or {_PREFIX}OWNER/NAME"
        )
    if not Path(source).is_dir():
        raise StriateError(f"{source} is a file; give the folder that holds timm's {CONFIG} and {WEIGHTS}")
    if not (path := Path(source) / filename).is_file():
        raise StriateError(f"{source} has no {filename}")
    return path


def _fetch(name: str, filename: str) -> Path:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    repository, _, revision = name.partition("@")  # a branch, a tag or a commit
    try:  # a cached file is used as it is: no wait for the network, and no change of weights unasked
        cached = try_to_load_from_cache(repository, filename, revision=revision or None)
        if isinstance(cached, str):
            return Path(cached)
        return Path(hf_hub_download(repository, filename, revision=revision or None))
    except errors.HFValidationError as error:
        raise StriateError(f"{name!r} is not a hub name, such as timm/resnet18.a1_in1k") from error
    except errors.RepositoryNotFoundError as error:
        raise StriateError(f"the hub has no model {name}, or it is private or gated") from error
    except errors.RevisionNotFoundError as error:
        raise StriateError(f"the hub's {repository} has no revision {revision!r}") from error
    except errors.RemoteEntryNotFoundError as error:
        raise StriateError(f"the hub's {name} has no {filename}") from error
    except Exception as error:  # the hub's HTTP client raises classes of its own, with no common base
        raise StriateError(
            f"{name} is not in the cache, and could not be downloaded from the Hugging Face hub "
            f"({type(error).__name__}); check the name and the network, or give a folder with its {CONFIG} "
            f"and {WEIGHTS}"
        ) from error
