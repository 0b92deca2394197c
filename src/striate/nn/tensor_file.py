"""The container of model and state files: safetensors, with one JSON document in its header."""

import errno
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from striate.errors import StriateError
from striate.files import replacing
from striate.graph import BOOL, FLOAT, INT, UINT8, Array
from striate.graph.memory import require_memory

FilePath: TypeAlias = str | os.PathLike[str]

VERSION = 2  # the latest. A file states the earliest whose readers would get it right.
_KEY = "striate"
_DTYPES = {"F32": FLOAT, "I64": INT, "U8": UINT8, "BOOL": BOOL}  # by safetensors' names


def write(
    path: FilePath, kind: str, document: Mapping[str, Any], arrays: Mapping[str, Array], version: int = 1
) -> None:
    """Replace the file at `path` in one step, or leave it as it was."""
    header = json.dumps({"kind": kind, "version": version, **document}, separators=(",", ":"))
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    for name, array in contiguous.items():
        if array.dtype.name not in _DTYPES.values():  # `read` would take the whole file for damaged
            allowed = ", ".join(_DTYPES.values())
            raise StriateError(f"cannot save {name!r} as {array.dtype}; convert it to one of {allowed}")
    with replacing(path) as temporary:
        try:
            temporary.touch()
            permissions = temporary.stat().st_mode  # safetensors would leave the file private to its owner
            save_file(contiguous, temporary, {_KEY: header})
            temporary.chmod(permissions)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None


def read(path: FilePath, kind: str) -> tuple[dict[str, Any], dict[str, Array]]:
    if Path(path).is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    require_memory(Path(path).stat().st_size, f"reading {path}")
    try:
        with safe_open(path, "numpy") as file:
            document = _document(path, kind, (file.metadata() or {}).get(_KEY))
            names = file.keys()
            for name in names:
                if (dtype := file.get_slice(name).get_dtype()) not in _DTYPES:
                    raise StriateError(f"{path} is damaged: the tensor {name!r} has the dtype {dtype}")
            return document, {name: file.get_tensor(name) for name in names}
    except StriateError:
        raise
    except (SafetensorError, ValueError, RecursionError) as error:
        raise StriateError(f"{path} is not a {kind} file, or is cut off or damaged ({error})") from None


def _document(path: FilePath, kind: str, header: str | None) -> dict[str, Any]:
    document = json.loads(header or "null")
    if not isinstance(document, dict) or type(document.get("version")) is not int:
        raise StriateError(f"{path} holds tensors, but is not a {kind} file that Striate wrote")
    if document.get("kind") != kind:
        raise StriateError(f"{path} is not a {kind} file: its kind is {document.get('kind')!r}")
    if not 1 <= document["version"] <= VERSION:
        raise StriateError(
            f"{path} has format version {document['version']}, and this release reads up to {VERSION}; "
            "upgrade Striate"
        )
    return document
