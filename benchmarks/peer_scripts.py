"""What a user would write without endosift: `python peer_scripts.py decode|read|triage FILE`."""

import sys


def decode(path):
    import av

    with av.open(path) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="gray")


def read(path):
    import tifffile

    for frame in tifffile.memmap(path).reshape(-1, *tifffile.TiffFile(path).pages[0].shape):
        yield frame.copy()


def triage(path):
    """LBP on the inscribed square, then one batch through a small forest: its best case."""
    import numpy as np
    from skimage.feature import local_binary_pattern
    from sklearn.ensemble import RandomForestClassifier

    histograms = []
    for pixels in decode(path):
        margin = round(min(pixels.shape) * (1 - 0.5**0.5) / 2)
        codes = local_binary_pattern(pixels[margin:-margin, margin:-margin], 8, 3, "uniform")
        histograms.append(np.bincount(codes.astype(int).ravel(), minlength=10) / codes.size)
    forest = RandomForestClassifier(200).fit(histograms[:20], np.arange(20) % 2)
    return forest.predict(histograms)


if __name__ == "__main__":
    print(
        sum(1 for _ in {"decode": decode, "read": read, "triage": triage}[sys.argv[1]](sys.argv[2]))
    )
