"""What each rank does in the tests' MPI jobs: `python scenarios.py NAME FOLDER`."""

import sys
from pathlib import Path

import numpy as np

import striate as st
from striate import nn
from striate.program import cluster


def data(count=25):
    random = np.random.default_rng(0)
    return random.standard_normal((count, 9, 2), np.float32), random.integers(3, size=count)


def network(*middle, seed=0):
    layers = nn.Conv(4, 3), *middle, nn.Tanh(), nn.Flatten(), nn.Dense(3)
    return st.Model(nn.Sequential(*layers), input_shape=(9, 2), seed=seed)


def training_step(model):
    optimizer = st.SGD(model.parameters, 0.1, momentum=0.9)

    @st.compile
    def step(x, labels):
        loss = st.cross_entropy(model(x, training=True), labels)
        loss, *gradients = cluster.average([loss, *st.grad(loss, model.parameters)], weight=labels.size)
        optimizer.update(gradients)
        return loss

    return lambda x, labels: step(cluster.share(x), cluster.share(labels))


def flat(variables):
    return np.concatenate([variable.numpy().ravel() for variable in variables])


def train():
    """Batches of 8, 8, 8 and 1: three ranks share the first unevenly, and the last cannot go round."""
    model = network()
    step = training_step(model)
    x, labels = data()
    losses = [step(x[start : start + 8], labels[start : start + 8]) for start in [0, 8, 16, 24] * 2]
    return np.array(losses), flat(model.parameters)


def observe():
    losses, weights = train()

    model = network(nn.BatchNorm(momentum=1.0), nn.Dropout(0.5))
    training_step(model)(*data(8))
    statistics = [v for v in model.variables.values() if not v.trainable and v.dtype == "float32"]

    dropout = st.Model(nn.Dropout(0.5), input_shape=(400,))

    @st.compile
    def drop(x):
        y = dropout(x, training=True)
        return y, *cluster.average([y], weight=0)

    mask, mean_mask = drop(np.ones((1, 400), np.float32))
    st.random.seed(0)
    used, head = st.Variable(1.0), st.Variable(1.0)
    optimizer = st.AdamW([used, head], 0.1)
    st.compile(lambda: optimizer.update(cluster.average(st.grad(used * 2, [used, head]), weight=1)))()
    return {
        "noise": st.random.normal((400,)),
        "order": st.random.permutation(400),
        "head": head.numpy(),
        "losses": losses,
        "weights": weights,
        "mean": statistics[0].numpy(),
        "state": flat(model.variables.values()),
        "mask": mask,
        "mean mask": mean_mask,
        "broadcast": cluster.broadcast(cluster.rank() + 7),
        "gather": cluster.gather(cluster.rank()),
    }


def save_observations(folder):
    np.savez(folder / f"{cluster.rank()}.npz", **observe())


def differ(folder):
    attempts = [
        lambda: cluster.require_same("data", *data(25 + cluster.rank())),
        lambda: training_step(network(seed=cluster.rank()))(*data(8)),
    ]
    for attempt in attempts:
        try:
            attempt()
        except st.StriateError as error:
            print(error, flush=True)


def one_raises(folder):
    if cluster.rank() == 1:
        raise OSError("the disk is full")
    cluster.gather(None)


def one_stops_early(folder):
    step = training_step(network())
    for _ in range(2 + cluster.rank()):
        step(*data(8))


def report_threads(folder):
    from striate.program.job import current_job

    (folder / f"{cluster.rank()}").write_text(str(current_job().threads))


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
