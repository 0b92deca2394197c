"""Signals learned by a bank of fixed filters and a solved read-out."""

import pickle

import numpy as np
import onnxruntime
import pytest
from command_line import striate

import striate as st
from striate import zoo
from striate.training import banks, ridge
from striate.training.channels import informative_among_noise
from striate.training.progress import Monitor
from striate.zoo.counting import FilterBank

STEPS = 30


def signals(count, seed, channels=2, noise=0.3):
    """The first channel holds a slow or a quick wave, and the last a bump of some height, early or late."""
    random = np.random.default_rng(seed)
    is_quick, is_late, height = (
        np.arange(count) % 2,
        random.integers(0, 2, count),
        random.uniform(2, 5, count),
    )
    steps = np.arange(STEPS)
    x = random.normal(0, noise, (count, STEPS, channels))
    x[..., 0] += np.sin(np.where(is_quick, 1.4, 0.5)[:, None] * steps + random.uniform(0, 7, (count, 1)))
    x[..., -1] += height[:, None] * np.exp(-((steps - np.where(is_late, 22, 7)[:, None]) ** 2) / 6)
    return x.astype(np.float32), is_quick, is_late, height


X, IS_QUICK, IS_LATE, HEIGHT = signals(60, 0)
NEW, NEW_IS_QUICK, NEW_IS_LATE, NEW_HEIGHT = signals(60, 1)


@pytest.fixture(scope="module")
def fitted():
    return st.Classifier().fit(X, 2 * IS_QUICK + IS_LATE)


def test_the_default_tells_what_happens_and_where(fitted):
    assert zoo.has_bank(fitted.model_) and [record["stage"] for record in fitted.history_] == ["head"]
    assert fitted.score(NEW, 2 * NEW_IS_QUICK + NEW_IS_LATE) > 0.95
    assert fitted.predict_proba(NEW).max(1).mean() > 0.9


def test_it_is_saved_pickled_explained_and_exported(fitted, tmp_path):
    path, expected = tmp_path / "model.safetensors", fitted.predict_proba(NEW)
    fitted.save(path)
    for copy in st.load(path), pickle.loads(pickle.dumps(fitted)):
        np.testing.assert_array_equal(copy.predict_proba(NEW), expected)
    assert striate("export", path, "--out", tmp_path / "model.onnx").status == 0
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_allclose(session.run(["probabilities"], {"samples": NEW})[0], expected, atol=1e-4)

    gradient = st.compile(lambda x: st.grad(fitted.model_(x, training=False)[:, 0].sum(), [x])[0])
    assert (gradient(fitted.preprocess(NEW[:1])) != 0).mean() > 0.9


def test_tags_and_numbers():
    tags = np.stack([IS_QUICK, IS_LATE], 1)
    assert (st.Tagger().fit(X, tags).predict(NEW) == np.stack([NEW_IS_QUICK, NEW_IS_LATE], 1)).mean() > 0.97
    assert st.Regressor().fit(X, HEIGHT).score(NEW, NEW_HEIGHT) > 0.85
    amounts = st.Regressor().fit(X, np.exp(1.5 * HEIGHT))
    assert amounts.predictor_.task.are_amounts.all() and amounts.score(NEW, np.exp(1.5 * NEW_HEIGHT)) > 0.7


def test_probabilities_admit_that_noise_says_nothing():
    labels = np.random.default_rng(2).integers(0, 2, len(X))
    assert st.Classifier().fit(X, labels).predict_proba(NEW).max(1).mean() < 0.65


def test_the_level_of_a_channel_counts():
    def raised(x, labels):
        return x + np.float32([0, 1]) * labels[:, None, None].astype(np.float32)

    labels = np.arange(len(X)) // 2 % 2
    assert st.Classifier().fit(raised(X, labels), labels).score(raised(NEW, labels), labels) > 0.95


@pytest.mark.parametrize("channels", [3, 144, 963])
def test_every_channel_enters_the_bank(channels):
    bank = FilterBank(np.random.default_rng(0).normal(size=(4, 9, channels)))
    assert bank.mixes.any((0, 1)).all() and bank.mixes.any(2).all()


def one_among_sixty(x, seed):
    noise = np.random.default_rng(seed).normal(0, 1, (len(x), STEPS, 60))
    return np.insert(noise, 17, x[..., 0], axis=-1)


def test_one_informative_channel_is_found_among_sixty_of_noise(capsys):
    model = st.Classifier(layout="channels-last", verbose=True).fit(one_among_sixty(X, 2), IS_QUICK)
    assert model.score(one_among_sixty(NEW, 3), NEW_IS_QUICK) > 0.95
    assert "follow the labels: 17\n" in capsys.readouterr().err


def test_no_channel_is_favoured_where_all_say_a_little():
    for seed in range(10):
        random = np.random.default_rng(seed)
        angles = np.where(IS_QUICK, 1.4, 0.5)[:, None, None] * np.arange(STEPS)[:, None]
        faint = 0.5 * np.sin(angles + random.uniform(0, 7, (len(X), 1, 12)))
        assert not informative_among_noise(faint + random.normal(size=faint.shape), IS_QUICK, seed).any()


def test_no_channel_is_chosen_by_held_out_labels(capsys):
    """The channel follows the labels only in the validation samples."""
    labels = np.random.default_rng(0).permutation(IS_QUICK)
    held_out = one_among_sixty(NEW, 3), NEW_IS_QUICK
    st.Classifier(layout="channels-last", verbose=True).fit(
        one_among_sixty(X, 2), labels, validation_data=held_out
    )
    assert "follow the labels" not in capsys.readouterr().err
    crossed = st.Classifier(layout="channels-last", folds=3).fit(one_among_sixty(X, 2), labels)
    assert crossed.cross_validation_.accuracy < 0.7


def test_a_signal_may_have_as_many_steps_as_channels():
    signals = [np.zeros((steps, 12)) for steps in (26, 12, 7)]
    dataset = st.data.read(signals)
    assert [item.shape for item in dataset.splits["train"].items] == [(26, 12), (12, 12), (7, 12)]
    hints = st.data.Hints(expected=(39, 12), schema=dataset.schema)
    assert st.data.read(signals[1:], hints=hints).splits["train"].items[0].shape == (12, 12)


def test_unequal_lengths_and_one_sample_a_class():
    def cut(x):
        return [signal[: 14 + number % 7] for number, signal in enumerate(x)]

    assert st.Classifier().fit(cut(X), IS_QUICK).score(cut(NEW), NEW_IS_QUICK) > 0.95
    assert st.Classifier().fit(X[:2], [0, 1]).predict(X[:2]).tolist() == [0, 1]


def test_going_on_from_a_model_keeps_what_it_knew(fitted, tmp_path):
    fitted.save(path := tmp_path / "model.safetensors")
    labels = 2 * NEW_IS_QUICK + NEW_IS_LATE
    few = [np.flatnonzero(labels == label)[0] for label in range(4)]
    assert st.Classifier(path).fit(NEW[few], labels[few]).score(NEW, labels) > 0.95


@pytest.mark.parametrize(
    ("steps", "count", "effort", "names"),
    [
        (300, 500, "normal", ["filterbank"]),
        (300, 500, "best", ["filterbank", "fcn"]),
        (160_000, 500, "best", ["filterbank", "waveform"]),
        (300, 20_000, "normal", ["filterbank", "fcn"]),
        (300, 20_000, "quick", ["filterbank"]),
        (300, 10**6, "normal", ["fcn"]),
    ],
)
def test_the_networks_suit_the_set(steps, count, effort, names):
    survey, options = st.data.Survey((steps, 6), True, "raw", False), st.Classifier(effort=effort)
    network = banks.network(None, survey, options.task_type, options, count, Monitor())
    assert [each.name for each in (network, network.rival) if each] == names


def test_options_for_steps_ask_for_a_network_that_learns():
    assert not zoo.has_bank(st.Regressor(epochs=1).fit(X, HEIGHT).model_)
    with pytest.raises(st.StriateError, match="filters of filterbank are fixed"):
        st.Classifier(unfreeze=1).fit(X, IS_QUICK)


@pytest.mark.parametrize("is_bank_blind", [False, True])
def test_validation_chooses_between_the_bank_and_a_learned_network(monkeypatch, tmp_path, is_bank_blind):
    monkeypatch.setattr(st.Classifier.task_type, "signal_network", "mlp")
    monkeypatch.setattr(banks, "_ENOUGH_TO_LEARN", 10)
    if is_bank_blind:
        monkeypatch.setattr(ridge, "solve", lambda *_: (0, 0))
    labels = IS_LATE if is_bank_blind else IS_QUICK  # a dense layer is poor at waves of any phase
    first = st.Classifier(out=tmp_path).fit(X, labels)
    assert zoo.has_bank(first.model_) != is_bank_blind
    assert any("chose the network" in warning for warning in first.warnings_)
    saved = (tmp_path / "model.safetensors").read_bytes()
    st.Classifier(out=tmp_path, resume=True).fit(X, labels)
    assert (tmp_path / "model.safetensors").read_bytes() == saved


@pytest.mark.parametrize("steps", [1, 2, 9, 2100])
def test_counts_are_fractions_that_the_thresholds_spread_evenly(steps):
    examples = np.random.default_rng(0).normal(size=(16, steps, 1)).astype(np.float32)
    model = st.Model(FilterBank(examples, parts=1), (steps, 1))
    assert model.output_shape == (3072,)
    if steps == 9:
        means = model(examples).mean(0)
        np.testing.assert_allclose(np.quantile(means, [0, 0.25, 0.75, 1]), [0, 0.25, 0.75, 1], atol=0.05)


def test_held_out_errors_are_those_of_fitting_again():
    random = np.random.default_rng(0)
    features, aims = random.normal(size=(9, 20)), random.normal(size=(9, 2))
    kernel, sets = features @ features.T, np.array([0, 0, 1, 2, 2, 2, 3, 4, 0])
    errors = ridge._held_out_errors(kernel, aims, sets)[9]
    for number in range(5):
        out, kept = sets == number, sets != number
        penalised = kernel[kept][:, kept] + ridge._PENALTIES[9] * np.eye(kept.sum())
        expected = aims[out] - kernel[out][:, kept] @ np.linalg.solve(penalised, aims[kept])
        np.testing.assert_allclose(errors[out], expected, atol=1e-9)


@pytest.mark.parametrize("width", [5, 60])
def test_a_weight_counts_as_so_many_copies(monkeypatch, width):
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([1e-5]))
    monkeypatch.setattr(ridge, "_ENOUGH_TO_TUNE", 12)
    random = np.random.default_rng(0)
    features, aims = random.normal(0.3, 1, (30, width)).astype(np.float32), random.normal(size=(20, 2))
    rows, weights = np.arange(5, 25), random.integers(1, 4, 20)
    problem = ridge.Problem(features, rows, aims, weights, np.zeros(20), [])
    monkeypatch.setattr(ridge, "SCALES", [1.0])
    weight, bias = ridge.solve(problem, lambda outputs, *_: outputs[:, 0], seed=0)
    copies = np.c_[features[rows], np.ones(20)].repeat(weights, 0)
    expected = copies @ np.linalg.lstsq(copies, aims.repeat(weights, 0))[0]
    np.testing.assert_allclose(copies[:, :-1] @ weight + bias, expected, atol=1e-3)
