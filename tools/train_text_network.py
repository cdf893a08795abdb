"""Fit the network that finds burnt-in text, to pictures that are all simulated.

    python tools/train_text_network.py FOLDER_OF_FONTS...

Needs torch. The shipped weights saw DejaVu, Liberation, FreeFont, Open Sans, Roboto, Carlito,
Inconsolata, Terminus, OCR-B, DSEG, Comic Neue and WenQuanYi Micro Hei. They took 70,000 steps in
four runs, each from the last one's weights, so a single run gives similar weights, not equal ones.
"""

import argparse
import string
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from endosift.geometry.text_network import CELL, LAYERS, WEIGHTS_PATH
from endosift.io.container import save_container
from endosift.simulate.frames import simulate_frames
from endosift.simulate.settings import NOISES, TISSUES, Simulation

HEIGHT, WIDTH, BATCH = 72, 144, 32
SIDE = 256
WORDS = "Patient Name ID DOB MRN Dr Mr Mrs Hospital Site No. REC of van de".split()  # noqa: SIM905
COMMON = "eeeaaaooiinnrrttssllhdcmu" + string.ascii_lowercase + "éüñø"


def spread(rng, low, high):
    """A number between the two whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blurred(image, sigma):
    return cv2.GaussianBlur(image, (0, 0), sigma) if sigma > 0.25 else image


def stretched(image, tail=0.5):
    low, high = np.percentile(image[::2, ::2], [tail, 100 - tail])
    return ((image - low) / max(high - low, 1e-3)).clip(-0.5, 2).astype(np.float32)


def clouds(rng, width):
    noise = rng.standard_normal((int(SIDE / width) + 2,) * 2, np.float32)
    return cv2.resize(noise, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def shapes(rng):
    """Nuclei, rings, chains of cells and fibres, as sharp as a microscope's camera shows them."""
    canvas = np.full((2 * SIDE, 2 * SIDE), rng.integers(256), np.uint8)
    for _ in range(rng.integers(1, 4)):
        size, level, varied = spread(rng, 3, 30), rng.integers(256), rng.uniform(5, 70)
        long, heading, disorder = spread(rng, 1, 6), rng.uniform(0, 180), spread(rng, 5, 180)
        line = int(rng.choice([-1, -1, -1, 2, 3, 5]))
        chain = int(rng.choice([1, 1, 4, 10]))
        for _ in range(int(spread(rng, 0.02, 1.2) * SIDE**2 / size**2 / long / chain) + 1):
            place, angle = rng.uniform(0, 2 * SIDE, 2), heading + rng.normal(0, disorder)
            for _ in range(chain):
                axes = (size * rng.uniform(0.6, 1.3, 2) * (long, 1)).astype(int).tolist()
                arc = 360 if line < 0 or rng.random() < 0.6 else rng.uniform(60, 300)
                grey = float(np.clip(rng.normal(level, varied), 0, 255))
                cv2.ellipse(canvas, place.astype(int).tolist(), axes, angle, 0, arc, grey, line)
                angle += rng.normal(0, 12)
                place += 2.4 * size * np.array([-np.sin(angle / 57.3), np.cos(angle / 57.3)])
    image = cv2.resize(canvas, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    y, x = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    width, strain = spread(rng, 4, 20), rng.uniform(0, 0.22)
    x, y = (axis + strain * width * clouds(rng, width) for axis in (x, y))
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def mazes(rng):
    """Noise cut at a level or folded about it, which gives patches, cracks and ridges."""
    width = spread(rng, 2.5, 24)
    noise = clouds(rng, width) + rng.uniform(0, 0.6) * clouds(rng, width / 2)
    noise += rng.uniform(0, 1) * clouds(rng, 60) + rng.normal(0, 0.8)
    noise = cv2.resize(noise[: int(SIDE / spread(rng, 1, 3))], (SIDE, SIDE))
    return np.tanh(spread(rng, 0.5, 6) * (np.abs(noise) if rng.random() < 0.5 else noise))


def backgrounds(rng, count):
    """Frames of the simulator, then sharper textures. The tissue of each runs from 0 to 1."""
    for patient in range(count // 40):
        size = int(rng.choice([160, 192, 256, 320, 384, 512]))
        settings = Simulation(
            n_frames=14, size=size, tissues=TISSUES, noises=NOISES, overlay=False, seed=900
        )
        for pixels, _ in simulate_frames(settings, patient):
            yield (pixels / 255).astype(np.float16)
    for _ in range(count * 26 // 40):
        image = stretched(shapes(rng) if rng.random() < 0.65 else mazes(rng))
        image += spread(rng, 0.02, 0.5) * stretched(mazes(rng))
        image *= np.exp(spread(rng, 0.02, 0.4) * clouds(rng, 50))
        image += spread(rng, 0.005, 0.12) * clouds(rng, spread(rng, 1, 4))
        yield stretched(blurred(image, spread(rng, 0.3, 1.6))).astype(np.float16)


def word(rng, font):
    def pick(letters, low, high):
        return "".join(rng.choice(list(letters), rng.integers(low, high + 1)))

    kind = rng.random()
    if kind < 0.3 or "DSEG" in font.name:
        return rng.choice(list(":/-.")).join(pick(string.digits, 2, 4) for _ in range(3))
    if "wqy" in font.name:
        first, count = ((0x4E00, 6000), (0xAC00, 6000), (0x30A1, 85))[rng.integers(3)]
        return "".join(chr(first + n) for n in rng.integers(count, size=rng.integers(2, 6)))
    if kind < 0.38:
        return rng.choice(WORDS) + ":"
    other_script = kind < 0.5 and font.name.startswith(("DejaVu", "Liberation", "Free"))
    letters = pick(map(chr, range(0x430, 0x450)) if other_script else COMMON, 2, 8)
    return rng.choice([letters.upper(), letters.title()]) + rng.choice(["", "", ","])


def line_of_text(rng, families):
    """How much ink each pixel of a line takes, in a font of any family."""
    family = families[rng.integers(len(families))]
    path, size = family[rng.integers(len(family))], round(spread(rng, 9, 50))
    text = " ".join(word(rng, path) for _ in range(rng.integers(1, 4)))
    if rng.random() < 0.3:  # Initials, and names such as Li Wu.
        text = " ".join(word(rng, path)[: rng.integers(2, 5)] for _ in range(rng.integers(1, 3)))
    font = ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
    page = Image.new("L", (size * len(text) + 20, 2 * size + 10))
    draw = ImageDraw.Draw(page)
    draw.fontmode = "1" if rng.random() < 0.2 else "L"
    draw.text((5, 5), text, 255, font)
    ink = np.asarray(page.crop(page.getbbox()))
    if rng.random() < 0.3:
        ink = cv2.resize(ink, None, fx=spread(rng, 0.7, 1.4), fy=1)
    if rng.random() < 0.04:
        ink = np.rot90(ink, rng.choice([1, 3]))
    return ink


def write(rng, image, target, weight, ink):
    """Draw a line in any style, and mark it as text unless nobody could read it."""
    height, width = ink.shape
    top = rng.integers(-height // 4, max(HEIGHT - 3 * height // 4, 1))
    left = rng.integers(-width // 2, WIDTH - min(width, 40))
    shift = np.float32([[1, 0, left + rng.choice([0, rng.random()])], [0, 1, top]])
    alpha = cv2.warpAffine(ink, shift, (WIDTH, HEIGHT)).astype(np.float32) / 255
    level = rng.choice([1, 1, 0, rng.uniform(1, 1.8), rng.uniform(-0.3, 1), rng.uniform(0.3, 1)])
    other, style = float(level < 0.5), rng.random()
    if style < 0.12:
        pad = rng.integers(1, 10)
        rows = slice(max(top - pad, 0), top + height + pad)
        box = image[rows, max(left - pad, 0) : left + width + pad]
        box += rng.choice([1, rng.uniform(0.4, 1)]) * (rng.choice([other, rng.random()]) - box)
    elif style < 0.24:
        edge = cv2.dilate(alpha, np.ones((rng.choice([3, 3, 5]),) * 2))
        image += (np.roll(alpha, (1, 1), (0, 1)) if style < 0.17 else edge) * (other - image)
    change = alpha * (1 if rng.random() < 0.8 else rng.uniform(0.35, 1)) * (level - image)
    rows, columns = slice(max(top - 1, 0), top + height + 1), slice(max(left, 0), left + width)
    clutter = np.abs(image - blurred(image, 1 + min(height, width) / 8))[rows, columns].mean()
    image += change
    # Letters that vanish into their ground may go either way, or the network learns to see ghosts.
    shown, inked = (cv2.blur(each, (21, 21)) for each in (np.abs(change), alpha))
    legible = (shown >= (0.05 + 1.6 * clutter) * inked)[rows, columns]
    target[rows, columns] = 1
    weight[rows, columns] *= legible & (np.abs(change).sum() > 0.06 * alpha.sum() + 4)


def skipped_blocks(rng, image):
    """A map of change through a codec that leaves some blocks as they were."""
    side = rng.choice([4, 8, 8, 16])
    blocks = rng.random((HEIGHT // side + 1, WIDTH // side + 1))
    blocks *= rng.random(blocks.shape) < rng.uniform(0.1, 0.9)
    ripple = np.abs(clouds(rng, spread(rng, 1.5, 8)))[:HEIGHT, :WIDTH]
    ripple *= np.kron(blocks, np.ones((side, side)))[:HEIGHT, :WIDTH] * (0.3 + image)
    steps = spread(rng, 3, 20)
    return np.sqrt(np.rint(steps * ripple) / steps)


def ground(rng, pictures):
    """A piece of a background, at times with dead fibres, a rim, or the edge of a window."""
    picture = pictures[rng.integers(len(pictures))]
    picture = picture.T if rng.random() < 0.5 else picture[::-1]
    zoom = min(rng.choice([1, 1, spread(rng, 0.35, 2.5)]), len(picture) / WIDTH)
    height, width = int(HEIGHT * zoom), int(WIDTH * zoom)
    top, left = rng.integers(len(picture) - height + 1), rng.integers(len(picture) - width + 1)
    piece = picture[top : top + height, left : left + width].astype(np.float32)
    image = cv2.resize(piece, (WIDTH, HEIGHT), interpolation=3 if zoom > 1 else 2)
    image = image.clip(0, 1.2) ** spread(rng, 0.6, 1.8) * rng.choice([1, 1, rng.uniform(0.1, 1.4)])
    image = (1 - image if rng.random() < 0.15 else image).clip(0, rng.choice([1, 1.5]))
    place = rng.uniform(0, 1, 2) * (WIDTH, HEIGHT)
    if (kind := rng.random()) < 0.12:
        spots = place + rng.normal(0, rng.uniform(2, 30, 2), (rng.integers(1, 40), 2))
        grey = float(rng.random() < 0.3)
        for spot in spots.astype(int).tolist():
            cv2.circle(image, spot, int(rng.integers(1, 3)), grey, -1)
    elif kind < 0.24:
        radius, (y, x) = spread(rng, 40, 600), np.ogrid[:HEIGHT, :WIDTH]
        centre = complex(*place) + radius * np.exp(2j * np.pi * rng.random())
        image[np.abs(x + 1j * y - centre) > radius] = rng.choice([0, 0, rng.random()])
    elif kind < 0.28:
        edge = image.T if rng.random() < 0.3 else image[:: rng.choice([1, -1])]
        edge[: rng.integers(1, 24)] = rng.choice([0, 0, rng.random()])
    elif kind < 0.34:
        lines = rng.standard_normal((HEIGHT, int(spread(rng, 3, 70))), np.float32)
        image += spread(rng, 0.03, 0.25) * cv2.resize(lines, (WIDTH, HEIGHT))
    elif kind < 0.40:
        along = np.exp(2j * np.pi * rng.random()) * rng.uniform(10, 45)
        spots = complex(*place) + along * rng.uniform(-1, 1, rng.integers(30, 300))
        spots += rng.uniform(1, 6) * ([1, 1j] @ rng.standard_normal((2, len(spots))))
        shade = np.zeros_like(image)
        for spot in spots:
            cv2.circle(shade, (int(spot.real), int(spot.imag)), int(spot.real * 99 % 3), 1, -1)
        image *= 1 - rng.uniform(0.5, 1) * blurred(shade, rng.uniform(0.3, 1.2))
    elif kind < 0.45:
        image = skipped_blocks(rng, image)
    elif kind < 0.49:
        corner = (place + rng.normal(0, 150, 2)).astype(int).tolist()
        cv2.rectangle(image, place.astype(int).tolist(), corner, rng.random(), rng.choice([-1, 2]))
    return np.ascontiguousarray(image, np.float32)


def example(rng, pictures, lines):
    """A picture, which of its cells are text, and how much each cell counts."""
    image = ground(rng, pictures)
    if rng.random() < 0.08:  # What changes while the probe moves.
        shifts = rng.normal(0, spread(rng, 1, 12), (4, 2)).astype(int)
        change = np.ptp([np.roll(image, shift, (0, 1)) for shift in shifts], axis=0)
        image = stretched(np.sqrt(change + np.float32(0.01))) * 0.85 + 0.15
    target, weight = np.zeros_like(image), np.ones_like(image)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 1, 2])):
        write(rng, image, target, weight, lines[rng.integers(len(lines))])
    image = blurred(image, rng.choice([0, rng.uniform(0.2, 1.0)]))
    if rng.random() < 0.5:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 98))]
        levels = cv2.convertScaleAbs(image + 0.3, alpha=120)
        image = cv2.imdecode(cv2.imencode(".jpg", levels, quality)[1], 0) / np.float32(120) - 0.3
    cells = (WIDTH // CELL, HEIGHT // CELL)
    target, weight = (cv2.resize(each, cells, interpolation=3) for each in (target, weight))
    # A cell that text only grazes may go either way.
    weight = (weight > 0.99) & ((target == 0) | (target > 0.3))
    short = np.clip(36 / (np.count_nonzero(target) + 1), 1, 4)
    return image - 0.5, target > 0, weight * np.where(target > 0, short, 1)


def network():
    parts, inputs = [], 1
    for layer in LAYERS:
        size = (layer.height, layer.width)
        parts.append(torch.nn.Conv2d(inputs, layer.channels, size, layer.stride, layer.padding))
        parts += [torch.nn.BatchNorm2d(layer.channels), torch.nn.ReLU(inplace=True)]
        inputs = layer.channels
    return torch.nn.Sequential(*parts[:-2]).to(memory_format=torch.channels_last)


def fit(model, rng, pictures, lines, n_steps, rate=8e-3):
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, n_steps, pct_start=0.1)
    examples, losses = [example(rng, pictures, lines) for _ in range(2000)], []
    for step in range(n_steps):
        # Drawing an example costs more than learning from it, so each is used a few times.
        for place in rng.integers(len(examples), size=BATCH // 3):
            examples[place] = example(rng, pictures, lines)
        batch = zip(*(examples[n] for n in rng.integers(len(examples), size=BATCH)), strict=True)
        images, targets, weights = (torch.from_numpy(np.array(x, np.float32)) for x in batch)
        if step % 5 == 0:  # Small pictures are nearly all edge.
            rows, columns = rng.integers(4, 10), rng.integers(5, 12)
            images = images[:, : rows * CELL, : columns * CELL]
            targets, weights = targets[:, :rows, :columns], weights[:, :rows, :columns]
        scores = model(images[:, None].contiguous(memory_format=torch.channels_last))[:, 0]
        # Tissue that is taken for text with confidence costs the most.
        weights = weights * (1 + 8 * (1 - targets) * torch.sigmoid(scores.detach() - 1.5))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(scores, targets, weights)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 499:
            print(f"step {step + 1}: loss {np.mean(losses[-500:]):.4f}", flush=True)  # noqa: T201


def save(model, path):
    """Write the weights, with each batch normalisation folded into its convolution."""
    parts, arrays = list(model.eval()), {}
    for number, conv in enumerate(parts[::3]):
        if 3 * number + 1 < len(parts):
            conv = torch.nn.utils.fuse_conv_bn_eval(conv, parts[3 * number + 1])
        arrays[f"weights_{number}"] = conv.weight.detach().permute(2, 3, 1, 0).numpy()
        arrays[f"biases_{number}"] = conv.bias.detach().numpy()
    save_container(path, "text", {}, arrays, force=True)


def font_families(folders):
    families = {}
    for path in sorted(path for folder in folders for path in folder.rglob("*.[ot]t[fc]")):
        if not any(name in path.name for name in ("Math", "Weather", "SEGG")):
            families.setdefault(path.parent, []).append(path)
    return list(families.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fonts", nargs="+", type=Path)
    parser.add_argument("--steps", type=int, default=70_000)
    options = parser.parse_args()
    rng, families = np.random.default_rng(0), font_families(options.fonts)
    torch.manual_seed(0)
    pictures = list(backgrounds(rng, 2400))
    lines = [line_of_text(rng, families) for _ in range(10_000)]
    model = network()
    fit(model, rng, pictures, lines, options.steps)
    save(model, WEIGHTS_PATH)


if __name__ == "__main__":
    main()
