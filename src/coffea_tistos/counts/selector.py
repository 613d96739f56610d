"""The one path from events to selected, weighted candidates, for measurements, maps and BDTs."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from ..errors import InputError, unknown
from ..expressions.evaluation import as_numpy, is_set
from ..expressions.syntax import names_in
from ..settings.pairs import Pairs
from ..settings.quantity import Derived, Function, Quantity, label_of
from ..stats import Array
from .branches import Branches, Column
from .columns import Columns, JaggedColumns, unmask
from .flow import CutFlow, Loss, Step
from .pairing import PairColumns

STRUCTURE = "the candidates"  # the column that stands in for events that were jagged themselves


@dataclass
class Selected:
    """Which candidates are kept, why the others are not, and everyone's weight if there are any."""

    kept: Array
    flow: CutFlow
    weight: Array | None = None

    def require(self, step: Step, condition: Array) -> None:
        self.kept = self.kept & condition
        self.flow = self.flow.losing(step, self.flow.left - int(np.count_nonzero(self.kept)))

    def require_finite(self, name: str, values: Array) -> None:
        if values.dtype.kind == "f":
            self.require(Step(Loss.UNDEFINED, name), np.isfinite(values))

    @np.errstate(all="ignore")  # the estimate refuses weights that overflow
    def weigh(self, name: str, factor: Array) -> None:
        self.require_finite(name, factor)
        self.weight = factor.astype(float) if self.weight is None else self.weight * factor

    @property
    def weights(self) -> Array:
        return np.ones(len(self.kept)) if self.weight is None else self.weight


@dataclass(frozen=True, eq=False, kw_only=True)
class Selector:
    """What the candidates are, which are kept, their weights, and what else the caller `reads`."""

    cuts: tuple[Quantity, ...] = ()
    weights: tuple[Quantity, ...] = ()
    reads: tuple[Quantity, ...] = ()
    define: Mapping[str, Quantity] = field(default_factory=dict)
    candidates: str | Pairs | None = None

    def quantities(self) -> list[Quantity]:
        """All that is evaluated, apart from the flags of trigger lines."""
        return [*self.cuts, *self.weights, *self.reads]

    @property
    def functions(self) -> list[Function]:
        """The Python functions, which can read any branch."""
        return [q for q in (*self.quantities(), *self.define.values()) if isinstance(q, Function)]

    def may_read(self, name: str) -> bool:
        """Whether a branch that no quantity names could be needed."""
        return isinstance(self.candidates, str) and f"{name}_".startswith(f"{self.candidates}_")

    def needs(self, known: Collection[str] | None, *quantities: Quantity) -> set[str]:
        """The branches behind these quantities, through `define`.

        A whole expression can be the name of a branch. It is one if it is among those `known`. If
        the file is yet to be seen, the result holds both readings.
        """
        names: set[str] = set()
        expanded: set[str] = set()
        pending = [(quantity, "") for quantity in quantities]
        for quantity, defined in pending:
            if isinstance(quantity, Derived):
                pending += [(expression, defined) for expression in quantity.expressions]
            elif isinstance(quantity, str):
                found = {quantity} if known is None or quantity in known else set()
                if known is None or not found:
                    with suppress(*[InputError] * (known is None)):
                        found |= names_in(quantity)
                names |= found - (self.define.keys() - {defined})
                pending += [(self.define[n], n) for n in found & self.define.keys() - expanded]
                expanded |= found
        if isinstance(self.candidates, Pairs):
            return reduce(set.union, map(self.candidates.branches, (*names, "probe_pt")))
        return names

    def structure(self, branches: Branches) -> str:
        """A column of the collection of candidates, preferably one that is read anyway."""
        for name in (*sorted(self.needs(branches, *self.quantities())), *branches):
            if Selector.may_read(self, name.replace(".", "_")):
                if getattr(branches[name], "ndim", 1) < 2:
                    raise InputError(f"{name} does not hold a list of candidates for each event")
                return name
        raise unknown("collection", str(self.candidates), branches)

    def view(self, branches: Branches) -> Columns:
        if isinstance(self.candidates, Pairs):
            return PairColumns(branches, self.define, self.candidates)
        if self.candidates is not None:
            return JaggedColumns(branches, self.define, branches[self.structure(branches)])
        if STRUCTURE in branches:
            return JaggedColumns(branches, self.define, branches[STRUCTURE])
        if hasattr(branches.events, "layout") and branches.events.ndim > 1:
            return JaggedColumns(branches, self.define, branches.events)
        return Columns(branches, self.define)

    def select(
        self,
        columns: Columns,
        finite: Iterable[str] = (),
        *,
        weight: Column = None,
        selection: Column = None,
    ) -> Selected:
        """Apply the cuts, and drop the candidates whose weight or `finite` variables are not."""

        def given(column: Column, name: str) -> Array:
            return as_numpy(columns.spread(column, name), name)

        selected = Selected(np.ones(columns.size, bool), CutFlow(columns.size))
        if selection is not None:
            chosen = np.ma.filled(is_set(given(selection, "the selection")), False)
            selected.require(Step(Loss.CUT, "selection"), chosen)
        for cut in self.cuts:
            selected.require(Step(Loss.CUT, label_of(cut)), columns.truth(cut))
        for name in finite:
            selected.require_finite(name, columns.values(name))
        for factor in self.weights:
            selected.weigh(label_of(factor), columns.numbers(factor))
        if weight is not None:
            selected.weigh("the weight", unmask(given(weight, "the weight")))
        return selected
