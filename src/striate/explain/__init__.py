"""What a model learned and why it answered as it did: filters, feature maps, saliency and Grad-CAM."""

from striate.explain.anatomy import filters
from striate.explain.attribution import grad_cam, saliency
from striate.explain.folder import write
from striate.report.canvas import sheet
from striate.report.pictures import draw, draw_filters, draw_heat, draw_maps

__all__ = [
    "draw",
    "draw_filters",
    "draw_heat",
    "draw_maps",
    "filters",
    "grad_cam",
    "saliency",
    "sheet",
    "write",
]
