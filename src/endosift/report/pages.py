"""Turn templates into pages that stand alone: one file, no network."""

import base64
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from endosift._version import __version__
from endosift.models.verdicts import REASONS


def render(template_name: str, **context: object) -> str:
    """Fill a template from ``report/templates``.

    Text is escaped. A template inlines a file of ``report/static`` with ``static("name")``,
    embeds data in a script element with ``value | tojson``, and an encoded picture with
    ``value | data_url("image/png")``.
    """
    page = _environment().get_template(template_name).render(**context)
    # A file's name need not be valid Unicode.
    return page.encode(errors="replace").decode()


def data_url(content: bytes, media_type: str = "image/jpeg") -> Markup:
    """Return an address that holds the content itself."""
    return Markup(f"data:{media_type};base64,{base64.b64encode(content).decode('ascii')}")


def _static(*names: str) -> Markup:
    folder = files("endosift.report") / "static"
    return Markup("\n".join((folder / name).read_text(encoding="utf-8") for name in names))


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _clock(seconds: float | None) -> str:
    if seconds is None:
        return ""
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("endosift.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(static=_static, version=__version__, reasons=REASONS)
    environment.filters.update(data_url=data_url, percent=_percent, clock=_clock, counted=_counted)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
