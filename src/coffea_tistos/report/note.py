"""A LaTeX document of a report's main figures and tables, to start a note from."""

from pathlib import Path

from ..files import write_text
from ..markup import fallbacks, for_latex
from .page import Page

MAX_ROWS = 45  # of a table that fits a page
_START = r"""\documentclass[a4paper]{article}
\usepackage{graphicx}
\addtolength{\textwidth}{5cm}\addtolength{\oddsidemargin}{-2.5cm}
\addtolength{\textheight}{4cm}\addtolength{\topmargin}{-2.5cm}
\newsavebox{\content}
\newcommand{\fitted}[1]{\sbox{\content}{#1}%
  \ifdim\wd\content>\linewidth\resizebox{\linewidth}{!}{\usebox{\content}}\else\usebox{\content}\fi}
\makeatletter
\newcommand{\shown}[4]{\begin{minipage}[t]{#2\textwidth}\def\@captype{#1}\centering\small
  \vspace{1ex}\fitted{#3}\caption{#4}\vspace{1ex}\end{minipage}\hfil}
\makeatother"""


def write_note(path: Path, title: str, page: Page) -> None:
    lines = [rf"\section*{{{for_latex(title)}}}", r"\begin{center}"]
    for own in sorted(page.for_note, key=lambda own: (not own.rows, own.path.stem.endswith("fit"))):
        name, caption = own.path.relative_to(path.parent).as_posix(), for_latex(own.caption)
        if not own.rows:
            width = 0.98 if own.path.stem.endswith("fit") else 0.48
            lines.append(rf"\shown{{figure}}{{{width}}}{{\includegraphics{{{name}}}}}{{{caption}}}")
        elif own.rows <= MAX_ROWS:
            lines.append(rf"\shown{{table}}{{0.98}}{{\input{{{name}}}}}{{{caption}}}")
    needed = fallbacks(" ".join(map(for_latex, [title, *(own.caption for own in page.for_note)])))
    write_text(
        path,
        "\n".join(
            [_START, *needed, r"\begin{document}", *lines, r"\end{center}", r"\end{document}", ""]
        ),
    )
