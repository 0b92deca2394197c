"""Small networks of each kind, whole, through both doors and in both modes."""

import pytest

pytest.importorskip("torch")

from benchmarks.families import DOORS, comparisons


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("name", ["split", "unet3d", "generator", "discriminator", "tcn"])
def test_they_agree_with_pytorch_in_outputs_gradients_and_statistics(name, door):
    for row in comparisons(DOORS[door], [name]):
        assert max(row["outputs"], row["gradients"], row["statistics"]) < 1e-4, row
