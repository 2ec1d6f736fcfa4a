"""Blocks as HTML, for the dashboard and for the report. Jinja escapes every name."""

import base64
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, Template
from markupsafe import Markup
from PIL import Image

from stylecore.console import printable
from stylecore.images import Picture, resize
from stylecore.reports.blocks import Block, Chart

STYLE = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
GENERATOR = '<meta name="generator" content="stylecore">'


def _address(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _jpeg(picture: Picture, width: int) -> str:
    buffer = io.BytesIO()
    Image.fromarray(resize(picture, min(1, 2 * width / picture.shape[1]))).save(
        buffer, "JPEG", quality=90, subsampling=0
    )
    return _address("image/jpeg", buffer.getvalue())


def _svg(chart: Chart) -> str:
    """As a picture, in which nothing can run or load."""
    import vl_convert

    return _address("image/svg+xml", vl_convert.vegalite_to_svg(json.dumps(chart.spec), allowed_base_urls=[]).encode())


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True,
        trim_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals |= {"jpeg": _jpeg, "svg": _svg, "kind": lambda block: type(block).__name__}
    return environment.from_string(files(__package__).joinpath("page.html.jinja").read_text(encoding="utf-8"))


def fragment(blocks: Iterable[Block]) -> str:
    return str(_template().make_module().section(list(blocks)))  # type: ignore[attr-defined]


def document(title: str, sections: Mapping[str, Sequence[Block]]) -> str:
    """One page that needs no other file, no script and no network."""
    return _template().render(title=title, sections=sections, style=Markup(STYLE), generator=Markup(GENERATOR))
