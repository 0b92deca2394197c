"""A network as the calls that made its graph. Making them again gives the graph for another input size."""

from striate.nn.script.calls import SizeRefusal, mark_layer
from striate.nn.script.recorder import Recorder
from striate.nn.script.script import Script

__all__ = ["Recorder", "Script", "SizeRefusal", "mark_layer"]
