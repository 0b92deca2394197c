import numpy as np
import pytest

import striate as st
from striate import nn, zoo
from striate.interop import load_pretrained
from striate.interop.timm.architectures import ARCHITECTURES


def untrained(name, side=64):
    return st.Model(nn.Sequential(backbone=ARCHITECTURES[name]()[0], head=nn.Dense(2)), (side, side, 3))


@pytest.mark.parametrize("name", zoo.BACKBONES)
def test_a_record_describes_its_network(name):
    model, record = untrained(name), zoo.BACKBONES[name]
    assert zoo.backbone_of(model) is record
    maps = st.Model(zoo.FeatureMaps(model), (96, 128, 3))
    assert maps.output_shapes == [(96 // s, 128 // s, stage.channels) for s, stage in record.stages.items()]


@pytest.mark.parametrize(
    "name, channels", [("convnext_atto", (40, 80, 160, 320)), ("mobilenetv3_small_100", (16, 24, 48, 576))]
)
def test_other_networks_have_stages_by_rule(name, channels):
    model = untrained(name)
    assert zoo.backbone_of(model) is None and zoo.FeatureMaps(model).channels == channels


def test_feature_maps_are_the_models_own_and_leave_out_deeper_layers():
    model = st.Model(zoo.convnet((16, 16, 1), 3), (16, 16, 1))
    layer = zoo.FeatureMaps(model, (1, 2))
    maps, images = st.Model(layer, (16, 16, 1)), np.random.default_rng(0).normal(size=(2, 16, 16, 1))
    for found, wanted in zip(
        maps(images), model.activations(images, layers=layer.paths).values(), strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-6)
    assert len(maps.weights) < len(model.weights)
    with pytest.raises(st.StriateError, match="no maps at stride 32"):
        zoo.FeatureMaps(model, (32,))


@pytest.mark.parametrize("bands, as_colours", [(1, [0, 0, 0]), (6, [0, 1, 2])])
def test_other_bands_share_out_the_first_layer(bands, as_colours):
    colour, other = (load_pretrained("timm/resnet18.a1_in1k", input_size=32, channels=n) for n in (3, bands))
    assert other.model.input_shape == other.preprocessing.shape == (32, 32, bands)
    images = np.random.default_rng(0).normal(size=(2, 32, 32, 3))[..., as_colours]
    first = [each.model.until("net.backbone[0]") for each in (colour, other)]
    np.testing.assert_allclose(first[1](np.tile(images, 2)[..., :bands]), first[0](images), atol=1e-4)
