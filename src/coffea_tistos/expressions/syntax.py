"""The grammar of expressions: what analysts write for ROOT and for NumPy, where the two agree."""

import keyword
from functools import cache, lru_cache, reduce

from lark import Lark, Token, Tree, UnexpectedInput

from ..errors import InputError

MAX_LENGTH = 20_000
MAX_DEPTH = 100

Node = Tree[Token]

GRAMMAR = r"""
?choice: either | either "?" choice ":" choice
?either: both (("||" | "or") both)*
?both: negation (("&&" | "and") negation)*
?negation: "not" negation -> deny | comparison
!?comparison: bit_or (("<" | "<=" | ">" | ">=" | "==" | "!=") bit_or)*
!?bit_or: bit_and ("|" bit_and)*
!?bit_and: shift ("&" shift)*
!?shift: sum (("<<" | ">>") sum)*
!?sum: product (("+" | "-") product)*
!?product: unary (("*" | "/" | "%") unary)*
?unary: "-" unary -> minus | "+" unary -> group | "!" unary -> deny | "~" unary -> invert | power
!?power: atom ("**" unary)?
?atom: NUMBER -> number
     | TEXT -> text
     | column
     | NAME "(" (choice ("," choice)*)? ")" -> call
     | "(" choice ")" -> group
?column: (NAME | QUOTED) -> name | column "[" choice "]" -> index

NAME: /[^\W\d]\w*((::|\.)[^\W\d]\w*)*/
QUOTED: /`[^`]+`/
TEXT: /"[^"]*"|'[^']*'/
NUMBER: /0[xX][0-9a-fA-F]+[uUlL]*|0[bB][01]+|(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?([fF]|[uUlL]*)/
%ignore /\s+/
"""

REDUCERS = ("sum", "max", "min", "count", "any", "all")
_LIBRARIES = ("tmath::", "std::", "root::", "vecops::", "np.", "numpy.", "math.", "ak.")
CONSTANTS = {"true": True, "True": True, "kTRUE": True}
CONSTANTS |= {"false": False, "False": False, "kFALSE": False}

_ADVICE = {
    "^": "^ is a power in TTree::Draw and XOR in RDataFrame; write pow(x, y) or x**y for a power, "
    "and (a) != (b) for XOR",
    "=": "write == to compare",
    "$": "of TTree::Draw's $ forms, write sum(x), max(x), min(x) or count(x)",
}


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, start="choice", parser="lalr", lexer="basic")


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    """The syntax tree of an expression. Forms that ROOT and NumPy read differently are refused."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression is longer than the limit of {MAX_LENGTH:,} characters")
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        position = error.pos_in_stream or 0
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        found = f"unexpected {text[position : position + 10]!r} at character {position + 1}"
        problem = "it ends too early" if ended else _ADVICE.get(text[position], found)
        raise InputError(f"cannot read the expression {text!r:.200}: {problem}") from None
    level = [tree]
    for _ in range(MAX_DEPTH):
        for node in level:
            if node.data == "comparison":
                _refuse_ambiguous(node, text)
        level = [child for node in level for child in operands(node)]
    if level:
        raise InputError(f"an expression is nested deeper than the limit of {MAX_DEPTH} levels")
    return tree


def operands(node: Node) -> list[Node]:
    return [child for child in node.children if isinstance(child, Tree)]


def _refuse_ambiguous(comparison: Node, text: str) -> None:
    if any(side.data in ("bit_and", "bit_or") for side in operands(comparison)):
        raise InputError(
            f"{text!r:.200} means different things in C++ and Python; add parentheses, as in "
            "(a > 1) & (b > 2) or (bits & 2) == 2, or write && and ||"
        )
    directions = {str(sign)[0] for sign in comparison.children[1::2]}
    if len(comparison.children) > 3 and directions not in ({"<"}, {">"}):
        raise InputError(
            f"{text!r:.200} chains comparisons that do not form a range such as 1 < x < 2; "
            "join them with && or add parentheses"
        )


def name_of(node: Node) -> str:
    return str(node.children[0]).strip("`")


def names_in(text: str) -> set[str]:
    """The columns that an expression refers to."""
    return {name_of(node) for node in parse(text).find_data("name")} - CONSTANTS.keys()


def function_of(call: Node) -> str:
    return reduce(str.removeprefix, _LIBRARIES, str(call.children[0]).lower())


def is_reduction(node: Node) -> bool:
    return node.data == "call" and function_of(node) in REDUCERS and len(operands(node)) == 1


def bare_names(text: str) -> set[str]:
    """Those of them that stand somewhere for one value, and not for a list."""
    names, pending = set(), [parse(text)]
    for node in pending:
        names |= {name_of(node)} if node.data == "name" else set()
        pending += [] if is_reduction(node) else operands(node)[node.data == "index" :]
    return names - CONSTANTS.keys()


def quote(name: str) -> str:
    """A column's name as it must be written in an expression."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"
