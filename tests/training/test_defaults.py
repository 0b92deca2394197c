"""What a run does when it is told nothing, and what each option changes."""

import numpy as np
import pytest
from toy_data import NAMES, SHAPE, assert_same_values, bars, small_net, values, write_folders

import striate as st
from striate import data, nn
from striate.tasks import Classify
from striate.training import recipes, splits
from striate.training.inputs import Inputs
from striate.training.networks import Network
from striate.training.progress import Monitor

IMAGES, LABELS = bars()
VALIDATION = bars(30, seed=1)


def splits_of(images, labels, *, groups=None, sample_weight=None, **options):
    dataset = data.read(images, labels, groups=groups)
    loaded = {"train": data.load(dataset.splits["train"], data.Preprocessing(SHAPE))}
    options, inputs = st.Classifier(**options), Inputs("a path", sample_weight=sample_weight)
    task, parts = splits.weighted(dataset, loaded, Classify, inputs, options, Monitor())
    return splits.Splitter(task, data.Seen.empty(), options, 0, Monitor()).divide(parts, inputs)


@pytest.mark.parametrize(
    ("shape", "name"),
    [((28, 28, 1), "airbench"), ((16, 32, 32, 3), "conv3d")],
)
def test_the_network_suits_the_samples(shape, name):
    survey = data.Survey(shape, True, "bytes", True)
    assert Network.default(survey, Classify, st.Classifier(), 100).name == name


def test_small_sets_get_more_epochs_of_smaller_batches():
    def recipe(samples):
        return recipes.choose(
            st.Classifier(), Network.named("convnet"), Classify.named(NAMES), (28, 28, 1), samples
        )[0]

    large, small, tiny = map(recipe, (50_000, 500, 5))
    assert small.epochs > large.epochs and tiny.batch_size == 5 < small.batch_size < large.batch_size
    assert small.augmentation.shift > 0 and not small.augmentation.flip


def test_rows_sorted_by_class_are_split_evenly():
    held = splits_of(*bars(90)).parts["validation"].truth
    assert np.bincount(held).tolist() == [6, 6, 6]


def test_groups_and_duplicates_stay_on_one_side():
    subjects = np.arange(96) // 4
    parts = splits_of(IMAGES, LABELS, groups=subjects).parts
    assert not set(subjects[parts["train"].rows]) & set(subjects[parts["validation"].rows])
    parts = splits_of(IMAGES.repeat(2, axis=0), LABELS.repeat(2)).parts
    assert not set(parts["train"].rows // 2) & set(parts["validation"].rows // 2)


def test_a_small_set_is_validated_and_then_refitted_on_all(tmp_path):
    write_folders(tmp_path, IMAGES, NAMES[LABELS])
    classifier = st.Classifier(small_net(), epochs=3, lr=0.03).fit(tmp_path)
    assert [record["stage"] for record in classifier.history_] == ["train"] * 3 + ["train refit"] * 3
    assert classifier.split_ == "validation"
    assert classifier.scores_.accuracy == classifier.history_[2]["validation_accuracy"]
    trained_on = splits_of(IMAGES, LABELS).parts["train"].rows
    assert classifier.preprocessing_.mean == pytest.approx((IMAGES[trained_on].mean(),), rel=1e-9)
    assert splits_of(*bars(1200)).held_out == []


def test_evidence_at_the_left_edge_and_its_direction_are_learned(tmp_path):
    """A centre crop would hide the arrows, and a flip would turn them round."""
    images = np.random.default_rng(0).integers(0, 60, (80, 8, 32, 1), np.uint8)
    arrow = 255 * np.uint8([[0, 0, 1], [0, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
    images[::2, 1:6, :3, 0], images[1::2, 1:6, :3, 0] = arrow, arrow[:, ::-1]
    write_folders(tmp_path, images, ["left", "right"] * 40)
    assert st.Classifier().fit(tmp_path).scores_.accuracy == 1


def test_a_rare_class_is_learned():
    def faint(count, seed):
        labels = (np.arange(count) % 50 == 0).astype(int)
        return np.random.default_rng(seed).normal(size=(count, 4)) + 1.2 * labels[:, None], labels

    def recall(**options):
        classifier = st.Classifier(nn.Sequential(nn.Flatten(), nn.Dense(2)), **options).fit(*faint(2000, 0))
        return classifier.evaluate(*faint(5000, 1)).recall[1]

    assert recall() > 0.6 > recall(class_weight="none")


def test_weights_multiply_and_a_weight_of_zero_leaves_a_sample_out():
    given = np.where(np.arange(96) < 8, 0.0, 1.0)
    part = splits_of(IMAGES, LABELS, sample_weight=given, class_weight={2: 3}, validation=0).parts["train"]
    assert part.rows.tolist() == list(range(8, 96))
    assert part.weights[95] / part.weights[40] == pytest.approx(3) and part.weights[
        8:
    ].mean() == pytest.approx(1)


@pytest.mark.parametrize("count", [33, 5])
def test_a_short_run_with_batch_norm_evaluates_as_it_trained(count):
    """The layer before batch norm gives values near 0.01, far from the running variance's start of 1."""
    images, labels = bars(count)
    net = nn.Sequential(nn.Flatten(), lambda x: x / 100, nn.BatchNorm(), nn.Dense(3))
    classifier = st.Classifier(net, epochs=8, batch_size=32, lr=0.1).fit(images, labels)
    inputs = classifier.preprocess(images).reshape(count, -1) / 100
    variance = classifier.model_.variables["net[2].variance"].numpy()
    np.testing.assert_allclose(variance, inputs.var(0, ddof=1), rtol=0.25)
    assert classifier.evaluate(images, labels).samples == count and classifier.score(images, labels) > 0.9


def test_frozen_statistics_do_not_move():
    model = st.Model(small_net(), SHAPE)
    model.until("net[3]").freeze()
    after = values(st.Classifier(model, epochs=2).fit(IMAGES, LABELS).model_)
    moved = {
        name.partition(".")[0] for name, old in values(model).items() if not np.array_equal(old, after[name])
    }
    assert moved == {"net[4]", "net[5]"}  # the dropout's counter and the head


def test_patience_stops_early_and_keeps_the_best_epoch():
    images, wrong = VALIDATION[0], (VALIDATION[1] + 1) % 3  # learning makes this loss worse
    classifier = st.Classifier(small_net(), epochs=30, lr=0.03, patience=2)
    losses = [
        record["validation_loss"]
        for record in classifier.fit(IMAGES, LABELS, validation_data=(images, wrong)).history_
    ]
    assert len(losses) == np.argmin(losses) + 3 < 30
    logits = classifier.model_(classifier.preprocess(images))
    assert st.cross_entropy(logits, wrong) == pytest.approx(min(losses), rel=1e-5)


def test_a_callback_sees_each_epoch_and_can_stop_the_run():
    seen = []
    classifier = st.Classifier(small_net(), callback=lambda record: seen.append(record) or len(seen) == 3)
    assert classifier.fit(IMAGES, LABELS).history_ == seen and len(seen) == 3


def test_a_time_budget_squeezes_the_schedule():
    classifier = st.Classifier(small_net(), epochs=10**7, lr=0.03, time_budget=0.5).fit(IMAGES, LABELS)
    assert len(classifier.history_) < 10**5 and classifier.score(*VALIDATION) > 0.9


def test_augmentation_is_seeded_and_has_an_effect():
    first, second, plain = (
        st.Classifier(small_net(), epochs=2, **options).fit(IMAGES, LABELS).model_
        for options in ({"shift": 0.2, "flip": True}, {"shift": 0.2, "flip": True}, {})
    )
    assert_same_values(first, second)
    assert not np.array_equal(first.weights[0], plain.weights[0])
