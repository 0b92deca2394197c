"""Named networks and hand-designed filters."""

from striate.zoo.airbench import View, Views, airbench, airbench_wide, whiten, with_views
from striate.zoo.backbones import BACKBONES, Backbone, FeatureMaps, backbone_of, stages_by_stride
from striate.zoo.catalogue import NETWORKS, Architecture, Defaults, architecture, network, stages, usual_input
from striate.zoo.classic import lenet5, lenet5_classic, mlp, neocognitron
from striate.zoo.filtering import FixedConv, filter_image
from striate.zoo.kernels import KERNELS, gabor, gaussian, kernel
from striate.zoo.modern import conv3d, convnet, inception
from striate.zoo.resnets import resnet18, resnet20, resnet50
from striate.zoo.signals import derivatives, fcn, waveform

__all__ = [
    "BACKBONES", "KERNELS", "NETWORKS", "Architecture", "Backbone", "Defaults", "FeatureMaps", "FixedConv",
    "View", "Views", "airbench", "airbench_wide", "architecture", "backbone_of", "conv3d", "convnet",
    "derivatives", "fcn", "filter_image", "gabor", "gaussian", "inception", "kernel", "lenet5",
    "lenet5_classic", "mlp", "neocognitron", "network", "resnet18", "resnet20", "resnet50", "stages",
    "stages_by_stride", "usual_input", "waveform", "whiten", "with_views",
]  # fmt: skip
