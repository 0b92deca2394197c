"""Named networks and hand-designed filters."""

from striate.zoo.catalogue import NETWORKS, network, usual_input
from striate.zoo.classic import lenet5, lenet5_classic, mlp, neocognitron
from striate.zoo.filtering import FixedConv, filter_image
from striate.zoo.kernels import KERNELS, gabor, gaussian, kernel
from striate.zoo.modern import conv3d, convnet, fcn, inception
from striate.zoo.resnets import resnet18, resnet20, resnet50

__all__ = [
    "KERNELS", "NETWORKS", "FixedConv", "conv3d", "convnet", "fcn", "filter_image", "gabor", "gaussian",
    "inception", "kernel", "lenet5", "lenet5_classic", "mlp", "neocognitron", "network", "resnet18",
    "resnet20", "resnet50", "usual_input",
]  # fmt: skip
