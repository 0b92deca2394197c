"""`striate cache`."""

from contextlib import suppress
from pathlib import Path

from click import command, option

from striate.cli.arguments import json_option
from striate.cli.printing import note, print_json, show
from striate.text import megabytes

_CONTENTS = {
    "decoded": "copies of your samples, at the network's size, and their frozen features",
    "kernels": "compiled code",
    "programs": "whole compiled programs",
    "templates": "the report's templates, compiled",
    "downloads": "public data sets",
}


@command()
@option("--clear", is_flag=True, help="Delete the decoded copies of your samples, and their features.")
@json_option
def cache(clear: bool, as_json: bool) -> None:
    """Show the cache, or delete the copies of your data in it."""
    from striate import data
    from striate.files import cache_folder

    if clear:
        note(f"deleted {megabytes(data.clear_cache())} of decoded samples")
    folders = {name: cache_folder(name) for name in _CONTENTS}
    if as_json:
        print_json({name: {"folder": str(path), "bytes": _bytes_in(path)} for name, path in folders.items()})
    else:
        show(
            *(
                f"{megabytes(_bytes_in(path)):>10}  {path}: {_CONTENTS[name]}"
                for name, path in folders.items()
            )
        )


def _bytes_in(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # another process may be pruning
            total += path.stat().st_size if path.is_file() else 0
    return total
