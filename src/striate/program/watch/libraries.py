"""Tells the user's code, which is read, from libraries, which are not; and pure libraries from the rest."""

import sys
from functools import cache
from pathlib import PurePath
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Any

# What these compute for a trace depends on their arguments alone.
_PURE = frozenset([
    "_functools", "_operator", "abc", "argparse", "builtins", "collections", "contextlib", "copy",
    "dataclasses", "enum", "fractions", "functools", "itertools", "logging", "math", "numbers", "numpy",
    "operator", "striate", "sys", "types", "typing", "warnings",
])  # fmt: skip


def home(value: Any) -> str:
    """The name of the module that defines this function, class, or object's class."""
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType):
        return str(value.__globals__.get("__name__"))  # a decorator may have copied another's __module__
    if isinstance(value, type | BuiltinFunctionType):
        return value.__module__ or "builtins"
    return type(value).__module__


def package(value: Any) -> str:
    return home(value).partition(".")[0]


def is_users(value: Any) -> bool:
    return _is_users_package(package(value))


def is_users_frame(frame: FrameType) -> bool:
    return _is_users_package(str(frame.f_globals.get("__name__")).partition(".")[0])


def is_pure_library(value: Any) -> bool:
    return package(value) in _PURE and not home(value).startswith("numpy.random")


@cache
def _is_users_package(name: str) -> bool:
    """An installed package counts as the user's if it is written with Striate."""
    if name in _PURE or name in sys.stdlib_module_names:
        return False
    folders = PurePath(getattr(sys.modules.get(name), "__file__", None) or "").parts
    if "site-packages" not in folders and "dist-packages" not in folders:
        return True
    modules = [module for key, module in list(sys.modules.items()) if key.partition(".")[0] == name]
    held = (value for module in modules for value in list(getattr(module, "__dict__", {}).values()))
    return any(type(value) in (ModuleType, FunctionType) and package(value) == "striate" for value in held)
