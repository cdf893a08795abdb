"""What finding, checking and screening the field costs."""

from harness import duration, measure

from endosift.pipeline.field import FieldStage
from endosift.pipeline.results import FrameResult
from endosift.pipeline.settings import Settings
from endosift.pipeline.stages import PushedFrame
from endosift.simulate.frames import simulate_frames
from endosift.simulate.settings import Simulation


def _through_stage(frames, **settings):
    stage = FieldStage(Settings(**settings))
    stage.look_ahead()
    for index, pixels in enumerate(frames):
        stage.feed([PushedFrame(FrameResult(index), pixels)], last=index == len(frames) - 1)


def lines():
    distinct = [pixels for pixels, _ in simulate_frames(Simulation(size=576, n_frames=130))]
    short = [pixels for pixels in distinct for _ in range(2)]
    long = (short + short[::-1]) * 2
    stills = [pixels for pixels, _ in simulate_frames(Simulation(size=260, n_frames=100))]
    first, whole, each = measure(
        lambda: _through_stage(short),
        lambda: _through_stage(long),
        lambda: _through_stage(stills, stills=True),
    )
    later = (whole - first) / (len(long) - len(short))
    yield "| The field stage, with its cropping | Time |\n|---|--:|"
    yield f"| The start of a 576 px film | {duration(max(first - later * len(short), 0))} |"
    yield f"| Each stored frame | {duration(later)} |"
    yield f"| A 260 px still | {duration(each / len(stills))} |"
