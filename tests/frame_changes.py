"""Changes to a stored 8-bit frame that should leave its tissue class as it was."""

import io

import av
import cv2
import numpy as np


def rotated(pixels, rng):
    """By any angle, on a canvas large enough to keep all of a disc that the frame cuts."""
    pixels = np.pad(pixels, len(pixels) // 10)
    height, width = pixels.shape
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), rng.uniform(0, 360), 1)
    return cv2.warpAffine(pixels, matrix, (width, height))


def quarter_turned(pixels, rng):
    return np.ascontiguousarray(np.rot90(pixels, rng.integers(1, 4)))


def halved(pixels, rng):
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def doubled(pixels, rng):
    return cv2.resize(pixels, None, fx=2, fy=2)


def with_logo(pixels, rng):
    padded = np.pad(pixels, ((12, 44), (36, 20)))
    cv2.putText(padded, "Logo 20um", (4, len(padded) - 10), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
    return padded


def through_jpeg(pixels, rng):
    stored = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
    return cv2.imdecode(stored, cv2.IMREAD_GRAYSCALE)


def through_h264(pixels, rng):
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("libx264", 12, {"crf": "23", "threads": "1"})
        stream.codec_context.height, stream.codec_context.width = pixels.shape
        video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray")) + stream.encode())
    with av.open(io.BytesIO(file.getvalue())) as video:
        return next(video.decode()).to_ndarray(format="gray")


CODECS = (through_jpeg, through_h264)
# A rectangle has no rim by which a new size or a margin could be recognised.
RECTANGLE_CHANGES = (quarter_turned, *CODECS)
DISC_CHANGES = (rotated, halved, doubled, with_logo, *CODECS)


def agreement(model, frames, change):
    """The share of frames whose class the change leaves as it was. The field is found afresh."""
    rng = np.random.default_rng(0)
    pairs = ((model.predict(pixels), model.predict(change(pixels, rng))) for pixels in frames)
    return np.mean([a.probabilities.argmax() == b.probabilities.argmax() for a, b in pairs])
