"""Named networks and hand-designed filters.

A network's function takes the shape of one sample, `(*space, channels)`, and the number of classes. It
returns untrained layers that give logits, as in
`st.Model(zoo.resnet20((32, 32, 3), 10), input_shape=(32, 32, 3))`.
"""

from striate.zoo.airbench import View, Views, airbench, airbench_wide, whiten, with_views
from striate.zoo.backbones import BACKBONES, Backbone, FeatureMaps, backbone_of, stages_by_stride
from striate.zoo.catalogue import (
    NETWORKS,
    Architecture,
    Defaults,
    architecture,
    has_bank,
    network,
    stages,
    usual_input,
)
from striate.zoo.classic import lenet5, lenet5_classic, mlp, neocognitron
from striate.zoo.counting import FilterBank, filter_bank
from striate.zoo.filtering import FixedConv, filter_image
from striate.zoo.kernels import KERNELS, gabor, gaussian, kernel
from striate.zoo.modern import conv3d, convnet, inception
from striate.zoo.resnets import resnet18, resnet20, resnet50
from striate.zoo.signals import derivatives, fcn, waveform
from striate.zoo.sound import SoundFeatures, log_mel, pool_gains
from striate.zoo.unets import unet

__all__ = [
    "BACKBONES", "KERNELS", "NETWORKS", "Architecture", "Backbone", "Defaults", "FeatureMaps", "FilterBank",
    "FixedConv", "SoundFeatures", "View", "Views", "airbench", "airbench_wide", "architecture", "backbone_of",
    "conv3d", "convnet", "derivatives", "fcn", "filter_bank", "filter_image", "gabor", "gaussian", "has_bank",
    "inception", "kernel", "lenet5", "lenet5_classic", "log_mel", "mlp", "neocognitron", "network",
    "pool_gains", "resnet18", "resnet20", "resnet50", "stages", "stages_by_stride", "unet", "usual_input",
    "waveform", "whiten", "with_views",
]  # fmt: skip
