import numpy as np
import pytest
from toy_data import NAMES, assert_same_values, bars, small_net, values, write_folders

import striate as st
from striate.tasks import Classify
from striate.training.transfer import Probe, backbone, with_head

IMAGES, LABELS = bars()
NEW_IMAGES, NEW_LABELS = bars(30, seed=1)
OTHER_NAMES = np.array(["upright", "level", "blank"])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "model.safetensors"
    st.Classifier(small_net(), epochs=10, lr=0.03).fit(IMAGES, NAMES[LABELS]).save(path)
    return path


def test_a_model_file_goes_on_from_its_weights_and_scaling(saved):
    before = st.Classifier.load(saved)
    continued = st.Classifier(saved, epochs=1).fit(IMAGES // 2 * 2, NAMES[LABELS])
    assert continued.history_[0]["accuracy"] > 0.8 and continued.preprocessing_ == before.preprocessing_
    assert not np.array_equal(continued.model_.weights[0], before.model_.weights[0])


def test_known_classes_keep_their_logits(saved):
    before = st.Classifier.load(saved)
    inputs = before.preprocess(NEW_IMAGES)
    fewer = with_head(before.predictor_, Classify.named(np.array(["cow", "ant"])))
    np.testing.assert_allclose(fewer(inputs), before.model_(inputs)[:, [2, 0]], atol=1e-5)


def test_a_frozen_backbone_does_not_move_while_its_head_learns_new_classes(saved):
    tuned = st.Classifier(saved, unfreeze=0).fit(IMAGES, OTHER_NAMES[LABELS])
    assert tuned.score(NEW_IMAGES, OTHER_NAMES[NEW_LABELS]) > 0.9
    old, new = (list(values(backbone(model)).values()) for model in (st.Model.load(saved), tuned.model_))
    np.testing.assert_equal(new, old)


def test_the_standardisation_folds_into_the_head(saved):
    classifier = st.Classifier.load(saved)
    model, inputs = classifier.model_, classifier.preprocess(NEW_IMAGES)
    features = backbone(model)(inputs)
    probe = Probe.of(model, features)
    np.testing.assert_allclose(probe.head(probe.standardised(features)), model(inputs), atol=1e-4)
    probe.head.weights[0].assign(np.random.default_rng(0).normal(size=(8, 3)))
    probe.write_into(model)
    np.testing.assert_allclose(probe.head(probe.standardised(features)), model(inputs), atol=1e-4)


def test_unfreezing_is_undone_if_it_does_not_help(saved):
    wrong = NEW_IMAGES, OTHER_NAMES[(NEW_LABELS + 1) % 3]  # the surer the model, the worse this loss
    frozen, unfrozen = (
        st.Classifier(saved, epochs=2, unfreeze=epochs).fit(
            IMAGES, OTHER_NAMES[LABELS], validation_data=wrong
        )
        for epochs in (0, 2)
    )
    assert [record["stage"] for record in unfrozen.history_] == ["head", "head", "unfreeze", "unfreeze"]
    assert_same_values(unfrozen.model_, frozen.model_)


def test_every_stage_of_fine_tuning_resumes_to_the_same_bits(saved, tmp_path):
    def interrupt(record):
        raise KeyboardInterrupt

    images, labels = bars(seed=2)
    options = {"model": saved, "epochs": 2, "unfreeze": 2, "validation": 0.25}
    unbroken = st.Classifier(**options).fit(images, OTHER_NAMES[labels])
    assert {record["stage"] for record in unbroken.history_} == {
        "head",
        "unfreeze",
        "head refit",
        "unfreeze refit",
    }
    broken = st.Classifier(**options, out=tmp_path, resume=True, callback=interrupt)
    for _ in unbroken.history_:
        with pytest.raises(KeyboardInterrupt):
            broken.fit(images, OTHER_NAMES[labels])
    assert_same_values(broken.fit(images, OTHER_NAMES[labels]).model_, unbroken.model_)


def test_a_new_head_keeps_the_names_of_a_pretrained_network():
    imagenet = st.pretrained("timm/resnet18.a1_in1k")
    model = with_head(imagenet.predictor_, Classify.named(NAMES))
    assert list(model.variables) == list(imagenet.model_.variables)
    assert model.until("net.backbone").resized((64, 32, 3)).output_shape == (512,)


def test_a_pretrained_backbone_sees_the_whole_frame(tmp_path):
    photos = np.random.default_rng(0).integers(100, 156, (20, 96, 192, 3), np.uint8)
    photos[:10, :, :30], photos[10:, :, :30] = (255, 0, 0), (0, 0, 255)
    write_folders(tmp_path, photos, ["red"] * 10 + ["blue"] * 10)
    tuned = st.Classifier("timm/resnet18.a1_in1k", size=32).fit(tmp_path)
    assert tuned.scores_.accuracy == 1 and tuned.history_[0]["stage"] == "head"
    imagenet = st.pretrained("timm/resnet18.a1_in1k")
    assert len(imagenet.classes_) == 1000 and imagenet.preprocessing_.resize == "crop"
    np.testing.assert_array_equal(tuned.model_.weights[0], imagenet.model_.weights[0])
