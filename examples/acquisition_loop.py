"""Use `Analyzer` inside your own acquisition loop.

Run it as it is, on a simulated camera, and then put your own in the place of `Camera`:

    python examples/acquisition_loop.py [TISSUE_MODEL]
"""

import sys

import numpy as np

import endosift
from endosift.simulate.frames import simulate_frames
from endosift.simulate.settings import Simulation


class Camera:
    """Stands for a camera's driver: it numbers its frames, reuses one buffer, and loses a few."""

    fps = 12.0
    shape = (256, 256)

    def frames(self):
        buffer = np.empty(self.shape, np.uint8)
        for number, (pixels, _) in enumerate(simulate_frames(Simulation(n_frames=60, size=256))):
            if number not in (40, 41):
                buffer[:] = pixels
                yield number, buffer


def act_on(result):
    """Do something with a verdict: light a lamp, save the frame, ask the operator to slow down."""
    words = (result.quality, result.reason, result.tissue)
    print(f"frame {result.frame:2} at {result.time:.2f} s:", *filter(None, words))


def main(tissue_model=None):
    camera = Camera()
    analyzer = endosift.Analyzer(tissue_model=tissue_model)
    # Otherwise the first frames would wait while the kernels load.
    analyzer.warm_up(camera.shape, np.uint8)

    expected = 0
    for number, pixels in camera.frames():
        results = []
        # Owning up to lost frames keeps frames on either side of the gap from being compared.
        for lost in range(expected, number):
            results += analyzer.drop(time=lost / camera.fps)
        expected = number + 1

        # Results come one distinct frame late, and none come until 32 lit frames have been pushed.
        results += analyzer.push(pixels, time=number / camera.fps)
        for result in results:
            act_on(result)
        # Time spent here, while the camera exposes, comes off the next frame's delay.
        analyzer.work_ahead()

    for result in analyzer.flush():
        act_on(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
