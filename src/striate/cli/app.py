"""The commands."""

from typing import Any

import click

from striate import __version__
from striate.cli import INTERRUPTED, caching, inspecting, predicting, training
from striate.cli.printing import quieten_decoders


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        """In the order of use, where Click would sort them."""
        return list(self.commands)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:  # Click would give it the status of any other failure
            context.exit(INTERRUPTED)


@click.group(
    cls=_Commands,
    commands=[
        training.train,
        predicting.evaluate,
        predicting.predict,
        predicting.embed,
        inspecting.summary,
        inspecting.filter,
        inspecting.explain,
        inspecting.export,
        caching.cache,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="striate %(version)s")
def app() -> None:
    """Train, explain and run convolutional networks. For a demo, type: striate train"""
    quieten_decoders()
