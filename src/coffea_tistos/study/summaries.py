"""The tables that every note has: levels by periods, and systematics by source."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import mul

import numpy as np

from ..efficiency.estimate import Estimate
from ..latex import decimals, fixed
from ..tables import Table, flag_remarks, for_note
from .outcome import Outcome
from .parts import StudySample


def main_kind(outcome: Outcome, measurement: str) -> str:
    return next(iter(outcome.result(measurement, next(iter(outcome.samples)))))


def _total(outcome: Outcome, measurement: str, sample: StudySample, *, ratio: bool) -> Estimate:
    find = outcome.scale_factor if ratio else outcome.efficiency
    return find(measurement, main_kind(outcome, measurement), sample.name)["total"].nominal


def _blocks(outcome: Outcome) -> Iterator[tuple[str, list[StudySample], bool]]:
    samples = outcome.samples.values()
    yield "Data", [own for own in samples if not own.simulated], False
    yield "Simulation", [own for own in samples if own.simulated], False
    yield "Data / simulation", [own for own in samples if own.simulation], True


def products(
    outcome: Outcome, chain: Sequence[str], sample: StudySample, *, ratio: bool = False
) -> Estimate:
    return reduce(mul, (_total(outcome, name, sample, ratio=ratio) for name in chain))


def levels(outcome: Outcome, chain: Sequence[str]) -> Table:
    """With the product of those in the `chain`."""
    periods = list(dict.fromkeys(own.period for own in outcome.samples.values()))
    rows, shown = list[list[str]](), list[Estimate]()
    is_whole = len(chain) == len(outcome.results)
    for title, samples, ratio in (own for own in _blocks(outcome) if own[1]):
        totals = {
            name: {own.period: _total(outcome, name, own, ratio=ratio) for own in samples}
            for name in outcome.results
        }
        found = [*totals.items()]
        if len(chain) > 1:
            product = {own.period: products(outcome, chain, own, ratio=ratio) for own in samples}
            found.append(("Product" if is_whole else f"Product of {', '.join(chain)}", product))
        rows.append([title])
        for name, own in found:
            rows.append([name, *(str(for_note(own[p])) if p in own else "" for p in periods)])
            shown += own.values()
    header = [own or ("All periods" if len(periods) > 1 else "Total") for own in periods]
    return Table(["", *header], rows, remarks=flag_remarks(shown), limit=None)


def systematics(outcome: Outcome, measurement: str) -> Table:
    """Those of the totals."""
    blocks = [own for own in _blocks(outcome) if own[1]]
    totals = {
        f"{'Ratio' if ratio else title} {own.period}".strip(): _total(
            outcome, measurement, own, ratio=ratio
        )
        for title, samples, ratio in blocks
        for own in samples
    }
    sources = dict.fromkeys(name for own in totals.values() for name in own.sources)

    def column(own: Estimate) -> list[str]:
        errors = *(abs(own.sources.get(name, 0)) for name in sources), own.systematic, own.error
        digits = decimals(float(np.fmax(own.error, own.systematic / 10)))
        return [fixed(x, digits) if x == x else "undefined" for x in np.array(errors).tolist()]

    names = *sources, "All systematics", "Statistical"
    return Table(["Source", *totals], [*zip(names, *map(column, totals.values()), strict=True)])
