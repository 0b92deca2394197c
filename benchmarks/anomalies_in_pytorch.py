"""Striate's default way of finding faults, written for PyTorch. `benchmarks.anomalies` times it.

    python -m benchmarks.anomalies_in_pytorch FOLDER [--bfloat16]

It has the same network, size, axes, folds, coresets and threshold. It imports neither timm nor Striate, folds
batch norm into the convolutions, and writes no model, report or pixel score, all of which favours it.
"""

import argparse
import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

torch.set_flush_denormal(True)

HEIGHT, WIDTH = 240, 208
SLOTS, AXES, FOLDS, ROUNDS, BATCH = 4096, 128, 10, 6, 8
ROWS_AT_ONCE = 256  # of the search, whose table of products then stays in the cache


class Patches:
    def __init__(self, dtype: torch.dtype) -> None:
        stored = load_file(try_to_load_from_cache("timm/resnet18.a1_in1k", "model.safetensors"))
        stored["conv1.weight"] = stored["conv1.weight"].sum(1, keepdim=True)  # for grey
        self.dtype, self.layers = dtype, {}
        for name in [key.removesuffix(".weight") for key, value in stored.items() if value.ndim == 4]:
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            scale = stored[f"{norm}.weight"] / (stored[f"{norm}.running_var"] + 1e-5).sqrt()
            weight = stored[f"{name}.weight"] * scale[:, None, None, None]
            bias = stored[f"{norm}.bias"] - scale * stored[f"{norm}.running_mean"]
            self.layers[name] = weight.to(dtype, memory_format=torch.channels_last), bias.to(dtype)

    def conv(self, x: Tensor, name: str, stride: int = 1) -> Tensor:
        weight, bias = self.layers[name]
        return functional.conv2d(x, weight, bias, stride, weight.shape[-1] // 2)

    def stage(self, x: Tensor, name: str, stride: int) -> Tensor:
        shortcut = self.conv(x, f"{name}.0.downsample.0", stride) if stride > 1 else x
        x = (
            self.conv(self.conv(x, f"{name}.0.conv1", stride).relu_(), f"{name}.0.conv2")
            .add_(shortcut)
            .relu_()
        )
        return self.conv(self.conv(x, f"{name}.1.conv1").relu_(), f"{name}.1.conv2").add_(x).relu_()

    def __call__(self, pixels: Tensor) -> Tensor:
        x = ((pixels[..., None] - 114.5) / 57.6).to(self.dtype).permute(0, 3, 1, 2)
        x = self.conv(x, "conv1", 2).relu_().contiguous(memory_format=torch.channels_last)
        fine = self.stage(self.stage(functional.max_pool2d(x, 3, 2, 1), "layer1", 1), "layer2", 2)
        fine, coarse = (functional.avg_pool2d(x, 3, 1, 1) for x in (fine, self.stage(fine, "layer3", 2)))
        coarse = functional.interpolate(coarse, fine.shape[2:], mode="bilinear")
        return torch.cat([fine, coarse], 1).permute(0, 2, 3, 1).flatten(1, 2)


def squared_distances(points: Tensor, entries: Tensor) -> Tensor:
    """By the least product alone: `amin` is several times quicker than `argmin`."""
    halves, columns = entries.square().sum(1) / 2, entries.T.contiguous()
    least = [torch.addmm(halves, part, columns, alpha=-1).amin(1) for part in points.split(ROWS_AT_ONCE)]
    return (points.square().sum(1, dtype=torch.float32) + 2 * torch.cat(least)).clamp_min(0)


def coreset(patches: Tensor, count: int) -> Tensor:
    at_once = math.ceil(count / ROUNDS)
    chosen = [patches[torch.randint(len(patches), (at_once,))]]
    remoteness = torch.full((len(patches),), math.inf)
    for _ in range(ROUNDS - 1):
        remoteness = torch.minimum(remoteness, squared_distances(patches, chosen[-1]))
        far, shortlist = remoteness.topk(3 * at_once)
        gaps, far = torch.cdist(*[patches[shortlist].float()] * 2).square().numpy(), far.numpy()
        picks = []
        for _ in range(at_once):
            picks.append(far.argmax())
            far = np.minimum(far, gaps[picks[-1]])
        chosen.append(patches[shortlist[picks]])
    return torch.cat(chosen)[:count]


def peaks(coordinates: Tensor, leftovers: Tensor, entries: Tensor) -> Tensor:
    squares = squared_distances(coordinates.flatten(0, 1), entries) + leftovers.flatten()
    maps = functional.pad(squares.sqrt().reshape(-1, 1, HEIGHT // 8, WIDTH // 8), (2,) * 4, "replicate")
    bell = torch.softmax(-0.5 * torch.arange(-2.0, 3) ** 2, 0)
    return functional.conv2d(maps, torch.outer(bell, bell)[None, None]).amax((1, 2, 3))


def folds_of(coordinates: Tensor) -> np.ndarray:
    """Pictures that look alike share a fold."""
    maps = coordinates[..., ::2].float().unflatten(1, (HEIGHT // 8, WIDTH // 8)).permute(0, 3, 1, 2)
    outlines = functional.adaptive_avg_pool2d(maps, 4).flatten(1)
    gaps = torch.cdist(outlines, outlines).fill_diagonal_(math.inf)
    crowd = gaps.kthvalue(24).values
    ratios, sets = (gaps / torch.minimum(crowd[:, None], crowd)).numpy(), np.arange(len(gaps))
    for one, other in sorted(np.argwhere(ratios < 0.8).tolist(), key=lambda pair: ratios[*pair]):
        joined = np.isin(sets, sets[[one, other]])
        if joined.sum() <= 12:
            sets[joined] = sets[one]
    return np.unique(sets, return_inverse=True)[1] % FOLDS


def decoded(paths: list[Path]) -> Tensor:
    def decode(path: Path) -> np.ndarray:
        return np.asarray(Image.open(path).convert("L").resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return torch.from_numpy(np.stack(list(pool.map(decode, paths))))


@torch.inference_mode()
def run(folder: Path, dtype: torch.dtype) -> dict[str, float]:
    torch.manual_seed(0)
    patches, test_paths = Patches(dtype), sorted(folder.glob("test/*/*"))
    training = decoded(sorted(folder.glob("train/good/*")))
    batches = training[torch.randperm(len(training))].split(BATCH)
    first = [patches(batch) for batch in batches[: 64 // BATCH]]
    drawn = torch.cat(first).flatten(0, 1)[::7].float()
    centre, axes = drawn.mean(0).to(dtype), torch.linalg.eigh(drawn.T.cov())[1][:, -AXES:].to(dtype)

    def projected(maps: Tensor) -> tuple[Tensor, Tensor]:
        offsets = maps - centre
        coordinates = offsets @ axes
        lengths = [torch.linalg.vector_norm(x, dim=-1, dtype=torch.float32) for x in (offsets, coordinates)]
        return coordinates, (lengths[0] ** 2 - lengths[1] ** 2).clamp_min(0)

    results = [*map(projected, first), *(projected(patches(batch)) for batch in batches[len(first) :])]
    coordinates, leftovers = map(torch.cat, zip(*results, strict=True))
    fold_of, memory = torch.from_numpy(folds_of(coordinates)), []
    for fold in range(FOLDS):
        own = coordinates[fold_of == fold].flatten(0, 1)
        memory.append(coreset(own[torch.randperm(len(own))[: 32 * SLOTS // FOLDS]], SLOTS // FOLDS))

    is_scored, held_out = torch.arange(len(training)) < 2**26 // coordinates[0].numel(), []
    for fold in range(FOLDS):
        own, others = is_scored & (fold_of == fold), torch.cat(memory[:fold] + memory[fold + 1 :])
        held_out.append(peaks(coordinates[own], leftovers[own], others))
    threshold, entries = np.quantile(torch.cat(held_out), 0.95, method="weibull"), torch.cat(memory)

    scores = torch.cat([peaks(*projected(patches(x)), entries) for x in decoded(test_paths).split(BATCH)])
    is_good = torch.tensor([path.parent.name == "good" for path in test_paths])
    return {
        "auroc": (scores[~is_good, None] > scores[is_good]).float().mean().item(),
        "false_alarm_rate": (scores[is_good] > threshold).float().mean().item(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--bfloat16", action="store_true")
    parsed = parser.parse_args()
    print(json.dumps(run(parsed.folder, torch.bfloat16 if parsed.bfloat16 else torch.float32)))
