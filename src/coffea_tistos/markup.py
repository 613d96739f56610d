"""A user's label for matplotlib, LaTeX and HTML. It is text, but for what parses between $...$."""

import re
from functools import lru_cache

MAX_FORMULA = 300  # characters
_FORMULA = re.compile(r"((?<!\\)\$.+?(?<!\\)\$)")
_BARE = {"|": r"\textbar{}", "[": "{[}", "*": "{*}", "\n": " "}
_RAISED = str.maketrans("+-0123456789", "⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_IN_MATH = {raised: f"$^{chr(plain)}$" for plain, raised in _RAISED.items()}  # its fonts lack them
_NEED_T1 = "ąęįųǫĄĘĮŲǪðÐþÞđĐŋŊ«»‹›„‚"  # noqa: RUF001
_IN_ANY_LATEX = re.compile(r"ensuremath|math(rm|it|bf|cal)|bar|frac|sqrt|pm|to|infty|[a-zA-Z]")
_STYLES = re.compile(r"math[a-z]+|boldsymbol|operatorname")


@lru_cache(maxsize=1024)
def has_formulas(text: str) -> bool:
    if len(text) > MAX_FORMULA or not _FORMULA.search(text) or "$" in _FORMULA.sub("", text):
        return False
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse("".join(_FORMULA.findall(text)))
    except (ValueError, RecursionError):
        return False
    return True


def _pieces(text: str) -> list[str]:
    """Text and formulas in turn."""
    return _FORMULA.split(text) if has_formulas(text) else [text]


def for_plot(text: str) -> str:
    """matplotlib would also hide a label that starts with _."""
    lines = (
        "".join(x if i % 2 else x.translate(_IN_MATH) for i, x in enumerate(_pieces(own)))
        if has_formulas(own)
        else own.replace("$", r"\$")
        for own in text.split("\n")
    )
    return "\u200b" * text.startswith("_") + "\n".join(lines)


def for_page(text: str) -> str:
    """With Unicode for its formulas."""
    if len(pieces := _pieces(text)) == 1:
        return text
    from pylatexenc.latex2text import LatexNodes2Text

    def written(formula: str) -> str:
        text = LatexNodes2Text().latex_to_text(formula)
        return re.sub(r"\^([-+\d]+)", lambda found: found[1].translate(_RAISED), text)

    return "".join(written(own) if i % 2 else own for i, own in enumerate(pieces))


def for_latex(text: str) -> str:
    """In ASCII, for pdflatex."""
    return "".join(
        map(_latex, *zip(*((own, i % 2) for i, own in enumerate(_pieces(text))), strict=True))
    )


def _latex(text: str, is_formula: int) -> str:
    if is_formula:
        text = re.sub(r"(?<!\\)([%#&])", r"\\\1", text)
        return re.sub(r"[^\x00-\x7f]", lambda found: rf"\mbox{{{_character(found[0])}}}", text)
    return re.sub(r"[^a-zA-Z0-9 .,()]", lambda found: _character(found[0]), text)


@lru_cache
def _character(char: str) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    found = _BARE.get(char) or unicode_to_latex(
        char, unknown_char_policy="replace", unknown_char_warning=False
    )
    return rf"{{\fontencoding{{T1}}\selectfont {found}}}" if char in _NEED_T1 else found


def fallbacks(latex: str) -> list[str]:
    """Definitions for its commands, in case that the document lacks their package."""
    names = sorted(
        {name for name in re.findall(r"\\([a-zA-Z]+)", latex) if not _IN_ANY_LATEX.fullmatch(name)}
    )
    meanings = {"text": r"\mbox", "dfrac": r"\frac"} | {
        own: r"\mathrm" for own in names if _STYLES.fullmatch(own)
    }
    return [
        rf"\providecommand{{\{name}}}{{{meanings.get(name, f'{{{name}}}')}}}%" for name in names
    ]
