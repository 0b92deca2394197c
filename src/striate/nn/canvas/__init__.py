"""Runs inputs of many sizes through a few programs, by padding and tiling.

A *canvas* is a program for one size. A *picture*, which may also be a signal or a volume, is laid on it,
whole or a tile at a time. Before each window, the cells (pixels) outside the picture are set to what its
padding would hold. The results are those of a program for the picture's own size, to rounding::

    form      a graph without its sizes
    layout    reads a graph as a form and a geometry for each spatial axis
    axis      finds where tiles start, and which of their cells are right
    drawing   makes a form's graph for a canvas
    painting  runs a picture through a canvas
    choice    decides when another program pays for itself
"""

from striate.nn.canvas.choice import Canvases

__all__ = ["Canvases"]
