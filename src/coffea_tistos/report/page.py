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
from typing import Any

from .. import plots
from ..files import PathLike, atomic, plain, write_text
from ..tables import Table

MAX_ROWS = 2000  # on the page; the files have all

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "±": r"$\pm$", "\n": " ",
}  # fmt: skip


class Page:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.attention: list[str] = []
        self.blocks: list[dict[str, object]] = []
        self._chapter = ""
        self._names: Counter[str] = Counter()

    def _add(self, kind: str, text: str = "", **content: object) -> None:
        self.blocks.append({"kind": kind, "text": text, "number": len(self.blocks), **content})

    def _file(self, subfolder: str, caption: str) -> Path:
        name = re.sub(r"[^a-z0-9]+", "_", f"{self._chapter} {caption}".lower()).strip("_")[:100]
        self._names[f"{subfolder}/{name}"] += 1
        repeat = self._names[f"{subfolder}/{name}"]
        return self.folder / subfolder / (f"{name}-{repeat}" if repeat > 1 else name or "unnamed")

    def chapter(self, text: str) -> None:
        self._chapter = text
        self._add("chapter", text)

    def section(self, text: str) -> None:
        self._add("section", text)

    def paragraph(self, text: str) -> None:
        self._add("paragraph", text)

    def settings(self, content: object) -> None:
        text = json.dumps(plain(content), indent=2, ensure_ascii=False, default=str)
        self._add("code", re.sub(r"\[[^][{}\"]*\]", lambda found: " ".join(found[0].split()), text))

    @contextmanager
    def folded(self, text: str) -> Iterator[None]:
        self._add("fold", text)
        yield
        self._add("end")

    @contextmanager
    def figure(self, caption: str, **options: Any) -> Iterator["plots.Figure"]:
        figure = plots.file_figure(**options)
        yield figure
        self.figures(caption, [(caption, figure)])

    @contextmanager
    def axes(self, caption: str) -> Iterator["plots.Axes"]:
        with self.figure(caption) as figure:
            yield figure.subplots()

    def figures(self, name: str, figures: Iterable[tuple[str, "plots.Figure"]]) -> None:
        """Show each with its caption, and save them as the pages of one PDF."""
        from matplotlib.backends.backend_pdf import PdfPages

        path = self._file("figures", name).with_suffix(".pdf")
        with atomic(path) as scratch, PdfPages(scratch) as pdf:
            for caption, figure in figures:
                png = io.BytesIO()
                figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
                figure.set_layout_engine(None if figure.get_layout_engine() is None else "none")
                pdf.savefig(figure)
                self._add("figure", caption, png=base64.b64encode(png.getvalue()).decode())

    def table(self, caption: str, table: Table) -> None:
        header, body = table.header, list(table.rows)
        more = f" (the first {MAX_ROWS:,} of {len(body):,} rows)" if len(body) > MAX_ROWS else ""
        self._add("table", caption + more, header=header, rows=body[:MAX_ROWS])
        path = self._file("tables", caption)
        write_text(path.with_suffix(".csv"), to_csv([header, *body]))
        write_text(path.with_suffix(".tex"), to_latex(header, body))


@contextmanager
def write_page(path: PathLike, title: str, style: str, files: Path) -> Iterator[Page]:
    """Figures and tables also go to the folder `files`."""
    import jinja2

    page = Page(files)
    with plots.style(style):
        yield page
    loader = jinja2.PackageLoader(__package__, "")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    attention = list(dict.fromkeys(page.attention))
    template = environment.get_template("template.html")
    write_text(path, template.render(title=title, attention=attention, blocks=page.blocks))


def to_csv(rows: Iterable[Sequence[str]]) -> str:
    def inert(cell: str) -> str:
        """A spreadsheet would run text that starts like a formula."""
        is_formula = re.match(r"\s*[-+=@]", cell) and not re.fullmatch(r"[-+][\d.e+-]+", cell)
        return f"'{cell}" if is_formula else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return text.getvalue()


def to_latex(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def cell(text: str) -> str:
        escaped = text.translate(str.maketrans(_LATEX))
        return re.sub(r"^([\d.]+) (\+[\d.]+) (-[\d.]+)", r"$\1^{\2}_{\3}$", escaped)

    head, *body = (" & ".join(map(cell, row)) + r" \\" for row in (header, *rows))
    start = rf"\begin{{tabular}}{{{'l' * len(header)}}}"
    return "\n".join([start, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])
