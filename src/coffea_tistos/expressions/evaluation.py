"""Evaluating an expression on arrays, by walking its syntax tree.

Arithmetic is in 64 bits, as in TTree::Draw. An array element that does not exist is masked, so
that a condition that depends on it is never true.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import awkward as ak
import numpy as np

from ..errors import InputError, unknown
from .syntax import CONSTANTS, Node, name_of, operands, parse

Lookup = Callable[[str], Any]

OPERATORS: dict[str, Any] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.true_divide, "%": np.fmod,
    "**": np.float_power, "<<": np.left_shift, ">>": np.right_shift,
    "&": np.bitwise_and, "|": np.bitwise_or,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "==": np.equal, "!=": np.not_equal,
}  # fmt: skip

_AS_IN_NUMPY = (
    "abs fabs sqrt cbrt exp log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan atan2 "
    "asinh acosh atanh arcsin arccos arctan arctan2 arcsinh arccosh arctanh hypot floor ceil "
    "minimum maximum fmod isnan isinf isfinite"
)
FUNCTIONS: dict[str, Any] = {name: getattr(np, name) for name in _AS_IN_NUMPY.split()}
FUNCTIONS |= {"min": np.minimum, "max": np.maximum, "sq": np.square, "finite": np.isfinite}
FUNCTIONS |= {"pow": np.float_power, "power": np.float_power}
_LIBRARIES = ("tmath::", "std::", "np.", "numpy.", "math.")
_CONDITIONS = ("name", "index", "comparison", "either", "both", "deny")


def evaluate(text: str, lookup: Lookup, *, condition: bool = False) -> Any:
    """The value of an expression, or whether it holds. `lookup` returns a column by name."""
    walker = _Walker(lookup)
    try:
        with np.errstate(all="ignore"):
            return (walker.truth if condition else walker.value)(parse(text))
    except (TypeError, OverflowError) as error:
        raise InputError(
            f"cannot evaluate {text!r:.200}: an operator does not suit its values ({error!s:.80})"
        ) from None


def is_set(flag: Any) -> Any:
    """Whether a stored flag is true. Ntuples hold -1 for a line that was absent."""
    return flag if np.asarray(flag).dtype == bool else flag > 0


def as_numpy(column: Any, name: str) -> Any:
    """One value for each candidate, masked where there is none."""
    if isinstance(column, ak.Array) and column.ndim == 1 and not column.fields:
        return ak.to_numpy(column)
    if isinstance(column, ak.Array) and column.fields:
        raise InputError(f"{name} has the fields {', '.join(column.fields)}; write {name}.<field>")
    if getattr(column, "ndim", 0) > 1:
        raise InputError(
            f"{name} holds an array for each candidate; pick an element, as in {name}[0], "
            "or name the collection as `candidates`"
        )
    return column


def _wide(value: Any) -> Any:
    """Promote to 64 bits. Scalars become Python's, which leave unsigned event numbers exact."""
    if np.ndim(value) == 0:
        scalar = np.asarray(value).item()
        return int(scalar) if isinstance(scalar, bool) else scalar
    if value.dtype.kind == "f":
        return value.astype(np.float64, copy=False)
    if value.dtype.kind in "biu" and not (value.dtype == np.uint64 and (value >= 2**63).any()):
        return value.astype(np.int64, copy=False)
    return value


def _apply(function: Any, *values: Any) -> Any:
    """Call a ufunc on the bare data: NumPy would also mask whatever is outside its domain."""
    result = function(*(_wide(v.data if np.ma.isMaskedArray(v) else v) for v in values))
    masks = [np.ma.getmaskarray(v) for v in values if np.ma.isMaskedArray(v)]
    return np.ma.array(result, mask=reduce(np.logical_or, masks)) if masks else result


def _join(truths: list[Any], *, decisive: bool) -> Any:
    """OR if `decisive` is true, else AND. One decisive value outweighs the masked ones."""
    result = reduce(np.logical_or if decisive else np.logical_and, truths)
    if np.ma.isMaskedArray(result):
        decided = reduce(np.logical_or, (np.ma.filled(t == decisive, False) for t in truths))
        return np.ma.where(decided, decisive, result)
    return result


def _is_condition(node: Node) -> bool:
    """Whether &, | and ~ here join flags and comparisons, as opposed to bits of a number."""
    if node.data in ("group", "invert", "bit_and", "bit_or"):
        return all(map(_is_condition, operands(node)))
    return node.data in _CONDITIONS


class _Walker:
    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup

    def truth(self, node: Node) -> Any:
        inner = operands(node)
        if node.data == "group":
            return self.truth(inner[0])
        if node.data in ("name", "index"):
            return is_set(self.value(node))
        if node.data == "invert" and _is_condition(node):
            return np.logical_not(self.truth(inner[0]))
        if node.data in ("bit_and", "bit_or") and _is_condition(node):
            return _join([self.truth(part) for part in inner], decisive=node.data == "bit_or")
        value = self.value(node)
        return value if np.asarray(value).dtype == bool else (value > 0) | (value < 0)

    def value(self, node: Node) -> Any:
        inner = operands(node)
        match node.data:
            case "number":
                return _number(str(node.children[0]))
            case "text":
                return str(node.children[0])[1:-1]
            case "name" | "index":
                return as_numpy(self.column(node), name_of(next(node.find_data("name"))))
            case "group":
                return self.value(inner[0])
            case "minus":
                return _apply(np.negative, self.value(inner[0]))
            case "deny":
                return np.logical_not(self.truth(inner[0]))
            case "invert":
                return np.invert(self.value(inner[0]))
            case "either" | "both":
                return _join([self.truth(part) for part in inner], decisive=node.data == "either")
            case "choice":
                return self.choose(*inner)
            case "call":
                return self.call(str(node.children[0]), inner)
            case "comparison":
                sides = [self.value(part) for part in inner]
                steps = zip(node.children[1::2], sides, sides[1:], strict=False)
                tests = [_apply(OPERATORS[str(sign)], a, b) for sign, a, b in steps]
                return _join(tests, decisive=False)
        return self.chain(node)

    def chain(self, node: Node) -> Any:
        first, *others = operands(node)
        result = self.value(first)
        for sign, other in zip(node.children[1::2], others, strict=True):
            pair = result, self.value(other)
            if sign in ("&", "|") and any(np.asarray(side).dtype == bool for side in pair):
                result = _join([is_set(side) for side in pair], decisive=sign == "|")
            else:
                result = _apply(OPERATORS[str(sign)], *pair)
        return result

    def choose(self, condition: Node, yes: Node, no: Node) -> Any:
        parts = self.truth(condition), self.value(yes), self.value(no)
        where: Any = np.ma.where if any(map(np.ma.isMaskedArray, parts)) else np.where
        return where(*parts)

    def call(self, written: str, arguments: list[Node]) -> Any:
        name = reduce(str.removeprefix, _LIBRARIES, written.lower())
        if name == "pi" and not arguments:
            return math.pi
        if name == "where" and len(arguments) == 3:
            return self.choose(*arguments)
        if name not in FUNCTIONS:
            raise unknown("function", written, [*FUNCTIONS, "where(c, a, b)", "pi()"])
        function = FUNCTIONS[name]
        if len(arguments) != function.nin:
            raise InputError(f"{written} takes {function.nin} arguments, not {len(arguments)}")
        return _apply(function, *(self.value(argument) for argument in arguments))

    def column(self, node: Node) -> Any:
        if node.data == "name":
            name = name_of(node)
            return CONSTANTS[name] if name in CONSTANTS else self.lookup(name)
        parent, position = operands(node)
        lists, wanted = self.column(parent), np.ma.filled(self.value(position), -1)
        if getattr(lists, "ndim", 0) < 2:
            name = name_of(next(parent.find_data("name")))
            raise InputError(f"{name} has fewer dimensions than indices")
        lists = ak.from_regular(lists, axis=1)
        if wanted.ndim == 0:
            wanted = wanted.item() + (ak.num(lists) if wanted < 0 else 0)
        return ak.firsts(lists[ak.local_index(lists, axis=1) == wanted], axis=1)


def _number(text: str) -> int | float:
    digits = text.rstrip("uUlL")
    if digits[:2].lower() in ("0x", "0b"):
        return int(digits, 0)
    if digits.isdigit() and len(digits) <= 20 and int(digits) < 2**64:
        return int(digits)
    return float(digits.rstrip("fF"))
