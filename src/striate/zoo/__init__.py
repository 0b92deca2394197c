"""Named networks and hand-designed filters."""

from striate.zoo.catalogue import NETWORKS, Architecture, Defaults, architecture, network, stages, usual_input
from striate.zoo.classic import lenet5, lenet5_classic, mlp, neocognitron
from striate.zoo.filtering import FixedConv, filter_image
from striate.zoo.kernels import KERNELS, gabor, gaussian, kernel
from striate.zoo.modern import conv3d, convnet, inception
from striate.zoo.resnets import resnet18, resnet20, resnet50
from striate.zoo.signals import derivatives, fcn, waveform

__all__ = [
    "KERNELS", "NETWORKS", "Architecture", "Defaults", "FixedConv", "architecture", "conv3d", "convnet",
    "derivatives", "fcn", "filter_image", "gabor", "gaussian", "inception", "kernel", "lenet5",
    "lenet5_classic", "mlp", "neocognitron", "network", "resnet18", "resnet20", "resnet50", "stages",
    "usual_input", "waveform",
]  # fmt: skip
