"""The recipe from scratch: whitening, Muon, flips where they are safe, and views."""

import numpy as np
import onnxruntime
import pytest
from toy_data import assert_same_values, bars

import striate as st
from striate import data, explain, zoo
from striate.tasks import Classify, Regress
from striate.training import mirrors, recipes
from striate.training.networks import Network

IMAGES, LABELS = bars(320)
NEW_IMAGES, NEW_LABELS = bars(64, seed=1)
THREE = Classify.named(np.arange(3))


def wedges(count, seed):
    """The classes are each other's mirror images, anywhere in the picture."""
    random = np.random.default_rng(seed)
    images, labels = random.integers(0, 90, (count, 8, 8, 1), np.uint8), np.arange(count) % 3
    for image, label, (top, left) in zip(images, labels, random.integers(6, size=(count, 2)), strict=True):
        wedge = [np.tri(3), np.tri(3)[:, ::-1], np.zeros((3, 3))][label]
        image[top : top + 3, left : left + 3, 0] |= (255 * wedge).astype(np.uint8)
    return images, labels


@pytest.fixture(scope="module")
def trained():
    return st.Classifier(epochs=8).fit(IMAGES, LABELS)


def test_safe_flips_are_used_and_both_views_are_in_the_saved_and_exported_model(trained, tmp_path):
    assert trained.score(NEW_IMAGES, NEW_LABELS) > 0.95
    probabilities = trained.predict_proba(NEW_IMAGES)
    trained.save(tmp_path / "model.safetensors")
    loaded = st.load(tmp_path / "model.safetensors")
    np.testing.assert_allclose(loaded.predict_proba(NEW_IMAGES[:, :, ::-1]), probabilities, atol=1e-5)

    st.interop.to_onnx(loaded.model_, tmp_path / "model.onnx")
    session, inputs = onnxruntime.InferenceSession(tmp_path / "model.onnx"), loaded.preprocess(NEW_IMAGES)
    (logits,) = session.run(None, {session.get_inputs()[0].name: inputs[:, :, ::-1].copy()})
    np.testing.assert_allclose(logits, trained.model_(inputs), atol=1e-3)


def test_classes_that_mirror_each_other_are_never_flipped():
    assert st.Classifier(epochs=8).fit(*wedges(320, 0)).score(*wedges(64, 1)) > 0.95


def test_flips_can_be_forbidden():
    unflipped = st.Classifier(epochs=8, flip=False).fit(IMAGES, LABELS)
    assert not any("#" in path for path in unflipped.model_.layers)


def test_the_recipe_resumes_to_the_same_bits(trained, tmp_path):
    def interrupt(record):
        if record["epoch"] in (1, 8):  # as flips are decided, and before the views are added
            raise KeyboardInterrupt

    broken = st.Classifier(epochs=8, out=tmp_path, resume=True, callback=interrupt)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            broken.fit(IMAGES, LABELS)
    assert_same_values(broken.fit(IMAGES, LABELS).model_, trained.model_)


def test_only_the_first_view_is_explained():
    net, shape = zoo.airbench((12, 12, 1), 3, widths=(4,)), (12, 12, 1)
    model = st.Model(net, shape)
    viewing = zoo.with_views(net, model, [zoo.View(is_mirrored=True, shift=-1)])
    assert list(explain.filters(viewing)) == list(explain.filters(model))
    assert explain.anatomy.Anatomy(viewing).last_map.path == explain.anatomy.Anatomy(model).last_map.path


@pytest.mark.parametrize("shift", [1, -1])
def test_a_view_shifts_and_repeats_the_edge(shift):
    image = np.arange(12, dtype=np.float32).reshape(1, 3, 4, 1)
    rows, columns = ((np.arange(n) - shift).clip(0, n - 1) for n in (3, 4))
    viewed = st.compile(zoo.View(is_mirrored=True, shift=shift).of)(image)
    np.testing.assert_array_equal(viewed, image[:, :, ::-1][:, rows][:, :, columns])


def test_whitening_leaves_uncorrelated_channels_of_both_signs():
    images = np.random.default_rng(0).normal(size=(40, 9, 7, 2)).cumsum(1).astype(np.float32)
    model = st.Model(zoo.airbench((9, 7, 2), 3), (9, 7, 2))
    zoo.whiten(model, images)
    positive, negative = np.split(model.until("net.backbone[0]")(images).reshape(-1, 16), 2, axis=1)
    np.testing.assert_allclose(positive.T @ positive / len(positive), np.eye(8), atol=0.01)
    np.testing.assert_allclose(negative, -positive, atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 40, 1), (2, 2, 3), (8, 64, 3), (95, 95, 3), (16, 16, 200)])
def test_the_network_takes_any_shape(shape):
    model = st.Model(zoo.airbench(shape, 4), shape)
    assert model.output_shape == (4,) and max(model.until(zoo.stages(model)[-1]).output_shape[:2]) < 5


def judged(plain, mirrored, labels):
    return mirrors.are_safe(plain, mirrored, labels, labels, lambda *x: THREE.validation_loss(*x)[0])


def test_flips_need_evidence():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=300)
    noise, other_noise = random.normal(size=(2, 300, 3))
    knowing = 3 * np.eye(3)[labels]
    assert judged(knowing + noise, knowing + other_noise, labels)
    assert not judged(noise, other_noise, labels)  # the model has learned nothing
    assert not judged(knowing + noise, knowing + 3 * other_noise, labels)
    # It takes b for d as yet, so the loss is the same, but mirroring moves each one's outputs one way.
    confusing, leaning = np.array([[3, 3, 0], [3, 3, 0], [0, 0, 3]]), np.array([[1], [-1], [0]])
    assert not judged(confusing[labels] + noise, confusing[labels] + other_noise + leaning[labels], labels)


@pytest.mark.parametrize(
    "task, options, name",
    [
        (Classify, {"effort": "best"}, "airbench-wide"),
        (Classify, {"lr": 1e-3}, "convnet"),
        (Regress, {}, "convnet"),
    ],
)
def test_the_default_network_follows_the_task_and_options(task, options, name):
    survey = data.Survey((32, 32, 3), True, "bytes", True)
    assert Network.default(survey, task, st.Classifier(**options), 100).name == name


@pytest.mark.parametrize("name", ["airbench", "fcn", "lenet5"])
@pytest.mark.parametrize("samples", [300, 50_000])
def test_more_effort_trains_longer_unless_epochs_are_given(name, samples):
    def epochs(**options):
        return recipes.choose(st.Classifier(**options), Network.named(name), THREE, (32, 32, 3), samples)[
            0
        ].epochs

    assert epochs(effort="quick") < epochs() < epochs(effort="best")
    assert epochs(effort="best", epochs=3) == 3


def test_an_unknown_effort_is_refused():
    with pytest.raises(st.StriateError, match="effort must be quick, normal or best"):
        st.Classifier(effort="fast").fit(IMAGES, LABELS)
