from contextlib import suppress

import awkward as ak
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from coffea_tistos import InputError
from coffea_tistos.counts.columns import Columns

rng = np.random.default_rng(0)
a, b = rng.normal(1, 2, (2, 200))
bits, flag, other = rng.integers(0, 8, 200), *rng.integers(-1, 2, (2, 200))
yes = rng.random(200) < 0.5
event = np.uint64(2**63) + np.arange(200, dtype=np.uint64)
lists = [list(rng.normal(size=n)) for n in rng.integers(0, 3, 200)]
first = np.array([own[0] if own else np.nan for own in lists])
EVENTS = {"a": a, "b": b, "bits": bits, "flag": flag, "other": other, "yes": yes, "event": event}
EVENTS |= {"pv": ak.Array(lists), "cutBased >= 3": ~yes, "single": np.float32([0.1] * 200)}
EVENTS |= {"small": np.full(200, 200, np.uint8), "notch": a}
mask, true_id = rng.integers(0, 8, 200), rng.choice([-511, -1, 0, 511], 200)
EVENTS |= {"A_Dec": flag, "B_TOS": 1.0 * other, "mask": mask, "true_id": true_id}
EVENTS |= {"stored_as_float": 1.0 * bits}

CONDITIONS = {
    "a > 1 && b < 2 || !yes": (a > 1) & (b < 2) | ~yes,
    "a > 1 and not (b < 2 or yes)": (a > 1) & ~((b < 2) | yes),
    "not a > 1": ~(a > 1),
    "notch > 1": a > 1,
    "(a>1) & (b>2) | ~(a<0)": (a > 1) & (b > 2) | ~(a < 0),
    "(bits & 2) == 2": bits & 2 == 2,
    "bits & 0x4": bits & 4 != 0,
    "(bits >> 1 & 1) != 0": bits >> 1 & 1 != 0,
    "0 < a <= 2.": (a > 0) & (a <= 2),
    "2 && 1": np.ones(200, bool),
    "A_Dec": flag > 0,
    "!A_Dec": flag <= 0,
    "A_Dec & ~B_TOS": (flag > 0) & (other <= 0),
    "A_Dec || (a > 1) & B_TOS": (flag > 0) | (a > 1) & (other > 0),
    "bits & mask": bits & mask != 0,
    "bits & ~mask": bits & ~mask != 0,
    "yes & bits": yes & bits != 0,
    "stored_as_float & 4": bits & 4 != 0,
    "event & 0x8000000000000000 && event & bits": np.arange(200) & bits != 0,
    "true_id": true_id != 0,
    "!true_id": true_id == 0,
    "single == 0.1f": np.ones(200, bool),
    "single == 0.1": np.zeros(200, bool),
    "flag == -1": flag == -1,
    "yes == true": yes,
    "event == 9223372036854775811": np.arange(200) == 3,
    "event % 2 == 1": np.arange(200) % 2 == 1,
    "pv[0] > 0": first > 0,
    "!(pv[0] > 0)": first <= 0,
    "pv[0] != 7": ~np.isnan(first),
    "yes || pv[0] > 0": yes | (first > 0),
    "cutBased >= 3": ~yes,
    "`cutBased >= 3` && a > 1": ~yes & (a > 1),
    "single > 0.1": np.ones(200, bool),
}
VALUES = {
    "TMath::Abs(a) + fabs(b) + std::abs(a) + np.abs(b)": 2 * abs(a) + 2 * abs(b),
    "pow(a, 2) + TMath::Power(b, 3) - a**2": b**3,
    "-a**2 + 2**-1": -(a**2) + 0.5,
    "a > 1 ? b : a < 0 ? 1020. : 1.5f": np.where(a > 1, b, np.where(a < 0, 1020, 1.5)),
    "a - b - 1 + a / b / 2": a - b - 1 + a / b / 2,
    "bits / 2": bits / 2,
    "2e3 + .5 + 1E-2 + 10UL": np.full(200, 2010.51),
    "sqrt(max(a, 0)) * TMath::ATan2(a, b) / TMath::Pi()": a.clip(0) ** 0.5
    * np.arctan2(a, b)
    / np.pi,
    "yes + yes": 2 * yes,
    "small * small": np.full(200, 40_000),
    "pv[0] * 2": 2 * first,
    "pv[-1]": [own[-1] if own else np.nan for own in lists],
    "pv[flag]": [
        own[i] if 0 <= i < len(own) else np.nan for own, i in zip(lists, flag, strict=True)
    ],
    "yes ? pv[0] : 3": np.where(yes, first, 3),
}


@pytest.mark.parametrize("text", CONDITIONS)
def test_condition_equals_numpy(text):
    np.testing.assert_array_equal(Columns(EVENTS).truth(text), CONDITIONS[text])


@pytest.mark.parametrize("text", VALUES)
def test_value_equals_numpy(text):
    np.testing.assert_allclose(Columns(EVENTS).values(text), VALUES[text], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a^2", r"pow\(x, y\)"),
        ("a > 1 & b > 2", "parentheses"),
        ("bits & 2 == 2", "parentheses"),
        ("a < b == yes", "chains"),
        ("a = 1", "=="),
        ("(a > 1", "ends too early"),
        ("sqr(a)", "nearest: sqrt"),
        ("pow(a)", "takes 2"),
        ("Bits > 1", "nearest: bits"),
        ("pv > 1", r"pv\[0\]"),
        ("a[0]", "fewer dimensions"),
        ("a << 1", "whole numbers"),
        ("flag", "flag != 0 or flag > 0"),
        ("yes & flag", "flag != 0 or flag > 0"),
        ("~bits", "write ! for not"),
        ("yes | ~bits", "write ! for not"),
        ("__import__('os')", "no function"),
        ("a.__class__", "no branch"),
        ("(" * 5000 + "a" + ")" * 5000, "deeper than the limit"),
        ("a + " * 100_000, "longer than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_expression_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        Columns(EVENTS).truth(text)


def test_every_branch_of_a_triggers_condition_is_a_flag():
    fired = Columns(EVENTS).fired
    np.testing.assert_array_equal(fired("flag"), flag > 0)
    np.testing.assert_array_equal(fired("flag & ~other | !yes"), (flag > 0) & (other <= 0) | ~yes)
    np.testing.assert_array_equal(fired("bits & mask"), bits & mask != 0)


def test_long_flat_expression_works():
    assert (
        Columns(EVENTS).truth(" || ".join(f"bits == {i}" for i in range(1, 900))).sum()
        == (bits > 0).sum()
    )


def test_definitions_can_replace_a_branch_but_not_be_circular():
    columns = Columns(EVENTS, {"a": "2 * a", "c": "a + 1", "x": "y", "y": "x"})
    np.testing.assert_array_equal(columns.values("c"), 2 * a + 1)
    with pytest.raises(InputError, match="circular"):
        columns.values("x")


OPERATIONS = {
    "({} + {})": np.add,
    "({} - {})": np.subtract,
    "({} * {})": np.multiply,
    "min({}, {})": np.minimum,
    "({} < {})": lambda x, y: 1.0 * (x < y),
    "({} > 1 && {} > 1)": lambda x, y: 1.0 * ((x > 1) & (y > 1)),
}
leaves = st.sampled_from([("a", a), ("b", b), ("bits", 1.0 * bits), ("2.5", np.full(200, 2.5))])
trees = st.recursive(
    leaves,
    lambda inner: st.builds(
        lambda form, x, y: (form.format(x[0], y[0]), OPERATIONS[form](x[1], y[1])),
        st.sampled_from(list(OPERATIONS)),
        inner,
        inner,
    ),
    max_leaves=12,
)


@given(trees)
def test_random_expression_equals_numpy(tree):
    text, expected = tree
    np.testing.assert_allclose(Columns(EVENTS).values(text), expected)


WORDS = "a bits yes event pv pv[0] ( ) [ ] + - * / % ** & | ~ ! && || "
WORDS += "< == ? : , << 0 2 1e400 'x' abs( 1.5 -1"


@settings(max_examples=3000)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=6).map(" ".join) | st.text(max_size=8))
def test_fuzzed_text_gives_a_column_or_an_input_error(text):
    for evaluate in (Columns(EVENTS).values, Columns(EVENTS).truth):
        with suppress(InputError):
            assert evaluate(text).shape == (200,)
