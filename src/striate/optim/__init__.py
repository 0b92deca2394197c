"""Optimisers and learning rate schedules.

Make an optimiser outside the compiled function, and call `minimize` inside it. The update then compiles into
the same program as the forward and backward passes::

    optimizer = st.AdamW(model.parameters, rate=1e-3)

    @st.compile
    def step(images, labels):
        loss = st.cross_entropy(model(images, training=True), labels)
        optimizer.minimize(loss)
        return loss
"""

from striate.optim.averaging import WeightAverage
from striate.optim.muon import Muon
from striate.optim.optimizer import Optimizer, Rate
from striate.optim.rules import SGD, Adam, AdamW
from striate.optim.schedules import one_cycle

__all__ = ["SGD", "Adam", "AdamW", "Muon", "Optimizer", "Rate", "WeightAverage", "one_cycle"]
