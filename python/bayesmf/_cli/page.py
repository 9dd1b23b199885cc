"""The parts of a self-contained HTML page. Every string is escaped unless it is `Html`."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterable, Sequence

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2733; background: #fff;
  max-width: 62rem; margin: 0 auto; padding: 1rem 1rem 4rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem; line-height: 1.25; margin-bottom: .25rem }
h2 { margin: 2.5rem 0 .5rem; padding-top: .75rem; border-top: 1px solid #d8dee4 }
h3 { margin: 1.5rem 0 .25rem; font-size: 1.05rem }
p, ul { max-width: 46rem }
nav a { margin-right: 1rem; white-space: nowrap; display: inline-block; color: #0563a1 }
.cards { display: grid; grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)); gap: .75rem;
  margin: 1rem 0 }
.cards div { background: #f1f5f8; border-radius: .5rem; padding: .6rem .9rem }
.cards b { display: block; font-size: 1.4rem }
.grid { display: grid; gap: 1rem 2rem; align-items: start;
  grid-template-columns: repeat(auto-fill, minmax(min(100%, 24rem), 1fr)) }
.grid.small { grid-template-columns: repeat(auto-fill, minmax(9rem, 1fr)); gap: 1rem }
.grid > * { min-width: 0 }
img { width: 100%; max-width: 32rem; height: auto; display: block }
.warning { background: #fff4e0; border-left: 4px solid #d55e00; padding: .5rem .9rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1rem .25rem 0; border-bottom: 1px solid #e4e9ee; text-align: left;
  vertical-align: top }
.number { text-align: right; padding-left: .4rem }
td.number { white-space: nowrap }
pre { background: #f1f5f8; padding: .75rem; white-space: pre-wrap; overflow-wrap: anywhere }
small { display: block; color: #55626f }
details { margin: .75rem 0 }
summary { cursor: pointer; color: #0563a1 }
@media (max-width: 30rem) {
  table { font-size: .78rem }
  th, td { padding-right: .35rem }
  td { overflow-wrap: anywhere }
}
"""


class Html(str):
    """Markup, as opposed to text."""


def join(*parts: object) -> Html:
    return Html("".join(p if isinstance(p, Html) else html.escape(str(p)) for p in parts))


def tag(name: str, *children: object, **attributes: str) -> Html:
    """An element. Write ``class_`` for ``class``."""
    pairs = "".join(f' {key.rstrip("_")}="{html.escape(v)}"' for key, v in attributes.items() if v)
    end = "" if name == "img" else f"</{name}>"
    return Html(f"<{name}{pairs}>{join(*children)}{end}")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], n_texts: int) -> Html:
    """A table whose columns are numbers after the first `n_texts`."""

    def line(name: str, cells: Sequence[object]) -> Html:
        return tag(
            "tr", *(tag(name, c, class_="number" * (j >= n_texts)) for j, c in enumerate(cells))
        )

    body = tag("table", line("th", header), *(line("td", row) for row in rows))
    return tag("div", body, class_="scroll")


def figure(
    draw: Callable[[Axes], object], description: str, size: tuple[float, float] = (4.6, 3.3)
) -> Html:
    """A plot as an embedded SVG image, whose text the browser sets in any alphabet."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "bayesmf", "axes.titlesize": "medium"}
    image = io.BytesIO()
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # glyphs that only matplotlib's font lacks
        canvas = Figure(figsize=size, layout="constrained")
        ax = canvas.add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
        draw(ax)
        canvas.savefig(image, format="svg", dpi=200, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return tag("img", src=source, alt=description)


def document(title: str, *body: Html) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', title)}<style>{_STYLE}</style></head>\n<body>\n"
        + "\n".join(body)
        + "\n</body></html>\n"
    )
