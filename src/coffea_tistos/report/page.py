"""A page that is built block by block. Whatever users named stays text in each format."""

import base64
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from .. import plots
from ..files import PathLike, atomic, plain, write_text
from ..markup import for_page
from ..tables import Table

MAX_ROWS = 2000  # on the page; the files have all


class Link(NamedTuple):
    text: str
    anchor: str = ""
    shade: float | None = None  # of a map's cell, from 0 to 1


class Concern(NamedTuple):
    """What changes a number, what to do about it, and where it is."""

    text: str
    places: Sequence[Link] = ()

    def __str__(self) -> str:
        return self.text + f" ({'; '.join(own.text for own in self.places)})" * bool(self.places)


class Saved(NamedTuple):
    caption: str
    path: Path
    rows: int = 0  # of a table


class Page:
    """Figures and tables become files if they are `for_note`, or if the page keeps `everything`."""

    def __init__(self, folder: Path, everything: bool) -> None:
        self.folder, self.everything = folder, everything
        self.blocks: list[dict[str, object]] = []
        self.for_note: list[Saved] = []
        self._chapter = ""
        self._names: Counter[str] = Counter()
        self._anchors: dict[object, str] = {}

    def _add(self, kind: str, text: str = "", **content: object) -> None:
        self.blocks.append({"kind": kind, "text": text, "number": len(self.blocks), **content})

    def _file(self, subfolder: str, name: str) -> Path:
        name = re.sub(r"[^a-z0-9]+", "_", f"{self._chapter} {name}".lower()).strip("_")[:100]
        self._names[f"{subfolder}/{name}"] += 1
        repeat = self._names[f"{subfolder}/{name}"]
        return self.folder / subfolder / (f"{name}-{repeat}" if repeat > 1 else name or "unnamed")

    def anchor(self, *place: object) -> str:
        return self._anchors.setdefault(place, f"a{len(self._anchors)}")

    def chapter(self, text: str, *, names_files: bool = True) -> None:
        self._chapter = text * names_files
        self._add("chapter", text)

    def section(self, text: str, anchor: str = "") -> None:
        self._add("section", text, anchor=anchor)

    def paragraph(self, text: str) -> None:
        self._add("paragraph", text)

    def attention(self, concerns: Sequence[Concern]) -> None:
        self._add("attention", concerns=concerns)

    def settings(self, content: object) -> None:
        text = json.dumps(plain(content), indent=1, ensure_ascii=False, default=str)
        self._add("code", re.sub(r"\[[^][{}\"]*\]", lambda found: " ".join(found[0].split()), text))

    def drawing(self, caption: str, svg: str, anchor: str) -> None:
        self._add("drawing", caption, svg=svg, anchor=anchor)

    def grid(self, caption: str, header: Sequence[str], rows: Iterable[Sequence[Link]]) -> None:
        self._add("grid", caption, header=header, rows=list(rows))

    @contextmanager
    def folded(self, text: str) -> Iterator[None]:
        self._add("fold", text)
        yield
        self._add("end")

    @contextmanager
    def figure(self, caption: str, for_note: str = "", **options: Any) -> Iterator["plots.Figure"]:
        """`for_note` is the name of its file."""
        figure = plots.file_figure(**options)
        yield figure
        self.figures(caption, [(caption, figure)], for_note)

    @contextmanager
    def axes(self, caption: str, for_note: str = "", **options: Any) -> Iterator["plots.Axes"]:
        with self.figure(caption, for_note, **options) as figure:
            yield figure.subplots()

    def figures(
        self, name: str, figures: Iterable[tuple[str, "plots.Figure"]], for_note: str = ""
    ) -> None:
        """Show each with its caption, and save them as the pages of one PDF."""

        def shown() -> Iterator["plots.Figure"]:
            for caption, figure in figures:
                png = _png(figure)
                figure.set_layout_engine(None if figure.get_layout_engine() is None else "none")
                self._add("figure", caption, png=base64.b64encode(png).decode())
                yield figure

        self.save(name, shown() if for_note or self.everything else [*shown()], for_note)

    def save(self, caption: str, figures: Iterable["plots.Figure"], for_note: str = "") -> None:
        from matplotlib.backends.backend_pdf import PdfPages

        if for_note or self.everything:
            path = self._file("figures", for_note or caption).with_suffix(".pdf")
            with atomic(path) as scratch, PdfPages(scratch) as pdf:
                for figure in figures:
                    pdf.savefig(figure)
            self.for_note += [Saved(caption, path)] * bool(for_note)

    def table(
        self, caption: str, table: Table, for_note: str = "", numbers: Table | None = None
    ) -> None:
        """The CSV file has the unrounded `numbers`, if those are given."""
        header, body = table.header, list(table.rows)
        more = f" (the first {MAX_ROWS:,} of {len(body):,} rows)" if len(body) > MAX_ROWS else ""
        self._add(
            "table", caption + more, header=header, rows=body[:MAX_ROWS], remarks=table.remarks
        )
        if for_note or self.everything:
            path, whole = (
                self._file("tables", for_note or caption),
                Table(header, body, remarks=table.remarks),
            )
            write_text(
                path.with_suffix(".csv"),
                to_csv([(numbers or whole).header, *(numbers or whole).rows]),
            )
            write_text(path.with_suffix(".tex"), whole.latex())
            self.for_note += [Saved(caption, path.with_suffix(".tex"), len(body))] * bool(for_note)


@contextmanager
def write_page(
    path: PathLike, title: str, style: str, files: Path, *, everything: bool = True
) -> Iterator[Page]:
    """Figures and tables also go to the folder `files`."""
    import jinja2

    page = Page(files, everything)
    with plots.style(style):
        yield page
    loader = jinja2.PackageLoader(__package__, "")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["label"] = for_page
    write_text(
        path, environment.get_template("template.html").render(title=title, blocks=page.blocks)
    )


def _png(figure: "plots.Figure") -> bytes:
    """With a palette, which makes it a third as large."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    image, png = Image.frombytes("RGBA", size, pixels).convert("RGB"), io.BytesIO()
    image.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(png, "png")
    return png.getvalue()


def to_csv(rows: Iterable[Sequence[str]]) -> str:
    def inert(cell: str) -> str:
        """A spreadsheet would run text that starts like a formula."""
        is_formula = re.match(r"\s*[-+=@]", cell) and not re.fullmatch(r"[-+]([\d.e+-]+|inf)", cell)
        return f"'{cell}" if is_formula else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return text.getvalue()
