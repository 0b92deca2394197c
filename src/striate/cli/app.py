"""The commands."""

from typing import Annotated

import typer

from striate import __version__
from striate.cli import caching, inspecting, predicting, training

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing Rich's help pages would double the time that --help takes
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    training.train,
    predicting.evaluate,
    predicting.predict,
    inspecting.summary,
    inspecting.filter,
    inspecting.explain,
    inspecting.export,
    caching.cache,
):
    app.command()(command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"striate {__version__}")
        raise typer.Exit


@app.callback()
def striate(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Train, explain and run convolutional networks. To see one learn, type: striate train"""
