"""Evaluating an expression on arrays, by walking its syntax tree."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal

import awkward as ak
import numpy as np

from ..errors import InputError, unknown
from .lists import reduced
from .syntax import CONSTANTS, REDUCERS, Node, function_of, is_reduction, name_of, operands, parse
from .values import apply, as_numpy, check_unambiguous, is_boolean, is_set, join, on_bits

Lookup = Callable[[str, bool], Any]  # by a name, and whether an index follows it
FLAG = re.compile(r"(_TIS|_TOS|_Dec|Decision)$")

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
Callables = Mapping[str, Callable[..., Any]]


class _Erf:
    nin = 1

    def __call__(self, x: Any) -> Any:
        from scipy.special import erf

        return erf(x)


FUNCTIONS["erf"] = _Erf()


def evaluate(
    text: str,
    lookup: Lookup,
    callables: Callables | None = None,
    *,
    want: Literal["value", "truth", "lists"] = "value",
    flags: bool = False,
) -> Any:
    """Its value, whether it holds, or its lists if it has any. With `flags`, branches are flags."""
    try:
        with np.errstate(all="ignore"):
            return getattr(_Walker(lookup, callables or {}, flags), want)(parse(text))
    except (TypeError, OverflowError) as error:
        raise InputError(
            f"cannot evaluate {text!r:.200}: an operator does not suit its values ({error!s:.80})"
        ) from None


def _bare(node: Node) -> Node:
    return _bare(operands(node)[0]) if node.data == "group" else node


def _name_in(node: Node) -> str:
    """That of a branch or of its element, and else empty."""
    node = _bare(node)
    return (
        _name_in(operands(node)[0])
        if node.data == "index"
        else name_of(node) * (node.data == "name")
    )


class _Walker:
    def __init__(self, lookup: Lookup, callables: Callables, flags: bool) -> None:
        self.lookup, self.callables, self.flags = lookup, callables, flags

    def truth(self, node: Node) -> Any:
        inner, name = operands(node := _bare(node)), _name_in(node)
        are_negated = node.data == "bit_and" and all(_bare(p).data == "invert" for p in inner)
        if node.data == "bit_or" or are_negated:
            return join([self.truth(part) for part in inner], decisive=node.data == "bit_or")
        value = self.value(node)
        if node.data == "invert" and not is_boolean(value):
            raise InputError("~ flips the bits of a number, which leaves it true; write ! for not")
        is_flag = bool(name and (self.flags or FLAG.search(name)))
        if name and not is_flag:
            check_unambiguous(value, name)
        return is_set(value, name or "a condition", flag=is_flag)

    def bits(self, node: Node) -> Any:
        """An operand of &, | or ~."""
        if FLAG.search(name := _name_in(node)):
            return self.truth(node)
        value = self.value(node)
        if name and not self.flags:
            check_unambiguous(value, name)
        return value * (value != -1) if name and self.flags else value

    def value(self, node: Node) -> Any:
        inner = operands(node)
        match node.data:
            case "number":
                return _number(str(node.children[0]))
            case "text":
                return str(node.children[0])[1:-1]
            case "name" | "index":
                return as_numpy(self.column(node), _name_in(node))
            case "group":
                return self.value(inner[0])
            case "minus":
                return apply(np.negative, self.value(inner[0]))
            case "deny":
                return np.logical_not(self.truth(inner[0]))
            case "invert":
                value = self.bits(inner[0])
                return np.logical_not(value) if is_boolean(value) else on_bits(np.invert, value)
            case "either" | "both":
                return join([self.truth(part) for part in inner], decisive=node.data == "either")
            case "choice":
                return self.choose(*inner)
            case "call":
                return self.reduce(node) if is_reduction(node) else self.call(node)
            case "comparison":
                sides = [self.compared(part, node) for part in inner]
                steps = zip(node.children[1::2], sides, sides[1:], strict=False)
                tests = [apply(OPERATORS[str(sign)], a, b) for sign, a, b in steps]
                return join(tests, decisive=False)
        return self.chain(node)

    def compared(self, node: Node, comparison: Node) -> Any:
        """A flag that is NaN stays unknown. So does any that a trigger tests for equality."""
        value, name = self.value(node), _name_in(node)
        is_flag = FLAG.search(name) or (self.flags and comparison.children[1] in ("==", "!="))
        is_open = name and is_flag and np.asarray(value).dtype.kind == "f" and np.isnan(value).any()
        return np.ma.masked_invalid(value) if is_open else value

    def chain(self, node: Node) -> Any:
        first, *others = operands(node)
        is_logic = node.data in ("bit_and", "bit_or")
        operand = self.bits if is_logic else self.value
        result = operand(first)
        for sign, other in zip(node.children[1::2], others, strict=True):
            pair = [result, operand(other)]
            if is_logic and all(map(is_boolean, pair)):
                result = join(pair, decisive=sign == "|")
            else:
                how = on_bits if is_logic or node.data == "shift" else apply
                result = how(OPERATORS[str(sign)], *pair)
        return result

    def choose(self, condition: Node, yes: Node, no: Node) -> Any:
        parts = self.truth(condition), self.value(yes), self.value(no)
        where: Any = np.ma.where if any(map(np.ma.isMaskedArray, parts)) else np.where
        return where(*parts)

    def call(self, node: Node) -> Any:
        written, name, arguments = str(node.children[0]), function_of(node), operands(node)
        if written in self.callables:
            return apply(self.callables[written], *map(self.value, arguments))
        if name == "pi" and not arguments:
            return math.pi
        if name == "where" and len(arguments) == 3:
            return self.choose(*arguments)
        if name not in FUNCTIONS:
            raise unknown(
                "function",
                written,
                [*FUNCTIONS, *REDUCERS, *self.callables, "where(c, a, b)", "pi()"],
            )
        function = FUNCTIONS[name]
        if len(arguments) != function.nin:
            raise InputError(f"{written} takes {function.nin} arguments, not {len(arguments)}")
        return apply(function, *(self.value(argument) for argument in arguments))

    def column(self, node: Node, indexed: bool = False) -> Any:
        if node.data == "name":
            name = name_of(node)
            return CONSTANTS[name] if name in CONSTANTS else self.lookup(name, indexed)
        parent, position = operands(node)
        lists, wanted = self.column(parent, True), np.ma.filled(self.value(position), -1)
        if getattr(lists, "ndim", 0) < 2:
            raise InputError(f"{_name_in(parent)} has fewer dimensions than indices")
        lists = ak.from_regular(lists, axis=1)
        if wanted.ndim == 0:
            wanted = wanted.item() + (ak.num(lists) if wanted < 0 else 0)
        return ak.firsts(lists[ak.local_index(lists, axis=1) == wanted], axis=1)

    def lengths(self, node: Node) -> Any:
        """Those of the lists that it has for each candidate; None if it is one value."""
        if node.data == "name":
            lists = self.column(node, True)
            is_list = getattr(lists, "ndim", 0) > 1
            return ak.to_numpy(ak.fill_none(ak.num(lists, axis=1), 0)) if is_list else None
        parts = [] if is_reduction(node) else operands(node)[node.data == "index" :]
        found = [own for own in map(self.lengths, parts) if own is not None]
        if any(not np.array_equal(own, found[0]) for own in found[1:]):
            raise _unequal(node)
        return found[0] if found else None

    def reduce(self, node: Node) -> Any:
        name, (inner,) = function_of(node), operands(node)
        if (lengths := self.lengths(inner)) is None:
            raise InputError(f"{name}() with one argument needs lists, as in {name}(Jet_pt)")
        each = _Elements(self, lengths)
        return reduced(name, (each.truth if name in ("any", "all") else each.value)(inner), lengths)

    def lists(self, node: Node) -> Any:
        if (lengths := self.lengths(node)) is None:
            return self.value(node)
        return ak.drop_none(ak.unflatten(_Elements(self, lengths).value(node), lengths), axis=1)


class _Elements(_Walker):
    """Its values are the elements of all lists in a row. A candidate's one value is repeated."""

    def __init__(self, outer: _Walker, lengths: Any) -> None:
        super().__init__(outer.lookup, outer.callables, outer.flags)
        self.outer, self.own_lengths = outer, lengths

    def value(self, node: Node) -> Any:
        if self.lengths(node) is None:
            value = self.outer.value(node)
            return value.repeat(self.own_lengths) if np.ndim(value) else value
        if node.data == "name":
            return as_numpy(ak.flatten(self.column(node, True), axis=1), name_of(node))
        if node.data != "index":
            return super().value(node)
        parent, position = operands(node)
        if (lengths := self.lengths(parent)) is None:
            raise InputError(f"{_name_in(parent)} has fewer dimensions than indices")
        elements, chosen = _Elements(self.outer, lengths).value(parent), self.value(position)
        if is_boolean(chosen):
            if not np.array_equal(lengths, self.own_lengths):
                raise _unequal(node)
            return np.ma.masked_where(~np.ma.filled(chosen, False), elements)
        chosen, ends = np.ma.filled(chosen, -1), lengths.cumsum().repeat(self.own_lengths)
        rows = ends - lengths.repeat(self.own_lengths) + chosen
        padded = np.ma.concatenate([elements, np.ma.masked_all(1, elements.dtype)])
        return padded[np.where((chosen >= 0) & (rows < ends), rows, -1)]


def _unequal(node: Node) -> InputError:
    names = sorted({name_of(own) for own in node.find_data("name")})
    return InputError(f"the lists among {', '.join(names)} differ in length; use one collection")


def _number(text: str) -> int | float:
    digits = text.rstrip("uUlL")
    if digits[:2].lower() in ("0x", "0b"):
        return int(digits, 0)
    if digits.isdigit() and len(digits) <= 20 and int(digits) < 2**64:
        return int(digits)
    value = float(digits.rstrip("fF"))
    return float(np.float32(value)) if digits[-1] in "fF" else value
