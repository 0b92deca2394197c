"""Style transfer, after Gatys et al.: the picture is what learns. Writes style_transfer.png.

By default the features are those of VGG's first five convolutions with random weights, which carry colour and
texture. A trained network, such as timm/resnet18.a1_in1k, carries larger patterns too.
"""

import argparse

import numpy as np
from PIL import Image, ImageOps

import striate as st
from striate import nn

SIZE, RATE, STYLE_WEIGHT = 128, 0.02, 300.0
STYLE_LAYERS = 5

net = nn.Sequential(
    nn.Conv(64, 3, padding=1), nn.ReLU(), nn.Conv(64, 3, padding=1), nn.ReLU(), nn.MaxPool(2),
    nn.Conv(128, 3, padding=1), nn.ReLU(), nn.Conv(128, 3, padding=1), nn.ReLU(), nn.MaxPool(2),
    nn.Conv(256, 3, padding=1), nn.ReLU(),
)  # fmt: skip


def gram(features):
    """How much each pair of channels fires together, wherever in the picture."""
    rows = features.reshape(-1, features.shape[-1])
    return rows.transpose() @ rows / len(rows)


def relative_error(value, target):
    return st.mean_squared_error(value, target) / (target**2).mean()


def make_step(model, content, style):
    """The picture, which starts as the content, and the step that paints it."""
    layers = [row.name for row in model.summary().layers if row.kind == "Conv"]

    def features(pixels):
        return list(model.activations(pixels * 2 - 1, layers=layers[:STYLE_LAYERS]).values())

    picture = st.Variable(content)
    optimizer = st.Adam([picture], RATE)
    content_target = features(content)[-1]
    style_targets = [gram(layer) for layer in features(style)]
    targets = [st.Variable(target, trainable=False) for target in (content_target, *style_targets)]

    @st.compile
    def step():
        found = features(picture)
        content_loss, *style_losses = map(relative_error, [found[-1], *map(gram, found)], targets)
        optimizer.minimize(content_loss + STYLE_WEIGHT * sum(style_losses))
        return content_loss, sum(style_losses)

    return picture, step


def clothes():
    items = st.data.read(st.data.SAMPLE_FOLDER).splits["test"].items[:4].reshape(2, 2, 28, 28)
    return Image.fromarray(np.vstack([np.hstack(row) for row in items]))


def swirls():
    y, x = np.mgrid[:128, :128]
    waves = np.sin((x + y) / 2.5 + 3 * np.sin(x / 9)) + 1.2 * np.sin(x / 25) * np.cos(y / 20)
    return ImageOps.colorize(Image.fromarray(np.uint8(waves * 57 + 128)), "navy", "gold", "teal")


def as_batch(picture, side):
    return np.float32(ImageOps.fit(ImageOps.exif_transpose(picture).convert("RGB"), (side, side)))[None] / 255


def main(options):
    content = as_batch(Image.open(options.content) if options.content else clothes(), options.size)
    style = as_batch(Image.open(options.style) if options.style else swirls(), options.size)
    model = st.pretrained(options.network).model_ if options.network else st.Model(net, content.shape[1:])
    picture, step = make_step(model, content, style)
    for number in range(1, options.steps + 1):
        content_loss, style_loss = step()
        if number % 50 == 0 or number == options.steps:
            print(f"step {number}: content {content_loss:.3f}, style {style_loss:.4f}")
    sheet = np.hstack([content[0], style[0], picture.numpy()[0].clip(0, 1)])
    Image.fromarray(np.uint8(sheet * 255)).save("style_transfer.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--size", type=int, default=SIZE)
    parser.add_argument("--content", metavar="PICTURE")
    parser.add_argument("--style", metavar="PICTURE")
    parser.add_argument("--network", metavar="timm/NAME")
    main(parser.parse_args())
