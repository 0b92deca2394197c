"""Runs pictures of many sizes through a few programs.

A canvas is a program for one size. A picture is laid on it, whole or a tile at a time, and before each
window the cells outside the picture are set to what its padding would hold. The results are those of a
program for the picture's own size, to rounding.

    form      a graph without its sizes
    layout    reads a graph as a form and a geometry for each axis of space
    axis      finds where tiles start, and which of their cells are right
    drawing   makes a form's graph for a canvas
    painting  runs a picture through a canvas
    choice    decides when another program pays for itself
"""

from striate.nn.canvas.choice import Canvases

__all__ = ["Canvases"]
