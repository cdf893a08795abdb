"""The commands that need no data: simulate and demo."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from endosift._wording import counted
from endosift.cli import options as shared
from endosift.cli.evaluate import report_metrics
from endosift.cli.progress import say, showing_progress


def _names(context: click.Context, option: click.Parameter, text: str | None) -> object:
    return text and tuple(name.strip().lower() for name in text.split(","))


@click.command()
@shared.output("DIR", "The folder for recordings and label tables.")
@click.option(
    "--preset",
    type=click.Choice(["small", "paper"]),
    default="small",
    show_default=True,
    help="paper is nine lung recordings with the class shares of Leonovych et al.",
)
@click.option("--patients", "n_patients", type=int, metavar="N", help="One recording each.")
@click.option("--frames", "n_frames", type=int, metavar="N", help="Distinct frames in each.")
@click.option("--size", type=int, metavar="PX", help="The side of a frame.")
@click.option("--fps", type=float, help="Distinct frames a second.")
@click.option(
    "--tissues",
    callback=_names,
    metavar="A,B",
    help="The scenes to deal to the patients, from elastin, nuclei, whorls, epithelium, villi, "
    "stroma, crypts, vessels, nerves and elongated.",
)
@click.option(
    "--focus",
    type=float,
    metavar="SHARE",
    help="Make the first tissue healthy, and any other a patch on this share of the area swept.",
)
@click.option(
    "--noises",
    callback=_names,
    metavar="A,B",
    help="The kinds of noise frame, from grain, lines, white, dark, saturated, sparks, hum, "
    "defocus and bubble.",
)
@click.option("--grain", type=float, help="Bury the tissue in noise, so many times its contrast.")
@click.option("--noise-share", type=float, help="From 0 to 1.")
@click.option("--motion-share", type=float, help="From 0 to 1.")
@click.option("--format", type=click.Choice(["mpeg", "mp4", "tif"]))
@click.option("--repeats", type=int, metavar="N", help="Times that each frame is stored.")
@click.option(
    "--raw", is_flag=True, help="Show the cores, and write a flat field and true centres."
)
@click.option("--pitch", type=float, metavar="PX", help="Between the cores of raw frames.")
@click.option(
    "--bundle-drift", type=float, metavar="PX", help="Slide a raw recording's bundle this far."
)
@click.option("--seed", type=int)
def simulate(output: Path, preset: str, force: bool, **options: Any) -> None:
    """Write simulated recordings with their label tables."""
    from endosift.simulate.settings import PRESETS, Simulation
    from endosift.workflows.demo import simulate_with_progress

    given = {name: value for name, value in options.items() if value is not None}
    settings = shared.pick(Simulation, asdict(PRESETS[preset]) | given)
    with showing_progress() as progress:
        recordings = simulate_with_progress(output, settings, force, progress)
    written = counted(len(recordings), "simulated recording")
    say(f"Wrote {written} and their label tables to {output}")


@click.command()
@click.option(
    "-o",
    "--output",
    type=shared.PATH,
    default="endosift-demo",
    show_default=True,
    metavar="DIR",
    help="The folder to write. An earlier demo there is replaced.",
)
@click.option("--paper", is_flag=True, help="Run the triage protocol of Leonovych et al. instead.")
def demo(output: Path, paper: bool) -> None:
    """Simulate a cohort, train on it, and analyse an unseen patient."""
    from endosift.workflows.demo import run_demo, run_paper_protocol

    with showing_progress() as progress:
        if paper:
            report_metrics(run_paper_protocol(output, progress), output / "evaluation")
        else:
            say(f"Report: {run_demo(output, progress)}")
