"""The coffea processor."""

from collections.abc import Mapping
from typing import Any

from coffea.processor import ProcessorABC

from coffea_tistos.config.definition import Definition
from coffea_tistos.fill.columns import column_paths
from coffea_tistos.fill.embedded import fill_events
from coffea_tistos.fill.filling import fill_all
from coffea_tistos.fill.reading import wanted_by
from coffea_tistos.fill.tables import uproot_options


class EfficiencyProcessor(ProcessorABC):
    """Fills one measurement, or several by name, under a `Runner` or `apply_to_fileset`.

    Either way the output is ``{dataset: counts}``, or ``{dataset: {name: counts}}``.
    """

    def __init__(self, measurement: Definition | Mapping[str, Definition]) -> None:
        self.single = isinstance(measurement, Definition)
        self.definitions = {"": measurement} if isinstance(measurement, Definition) else measurement

    @property
    def uproot_options(self) -> dict[str, Any]:
        """Pass these to the `Runner`'s call, and it opens only the branches that are needed."""
        return uproot_options(wanted_by(self.definitions))

    def process(self, events: Any) -> Any:
        definitions = self.definitions
        if hasattr(events, "npartitions"):  # apply_to_fileset adds the dataset's name itself
            lazy = {name: fill_events(d, events, None, None) for name, d in definitions.items()}
            return lazy[""] if self.single else lazy
        chunk = events.metadata
        if not len(events):
            return {}
        paths = column_paths(events)
        flags = {name: d.trigger.resolve(paths) for name, d in definitions.items()}
        counts = fill_all(definitions, flags, events)
        for part in counts.values() if "entrystart" in chunk else ():
            where = chunk["filename"], chunk["treename"], chunk["entrystart"], chunk["entrystop"]
            has_uuid = chunk["fileuuid"].strip("0-")
            part.ledger.record(chunk["fileuuid"] if has_uuid else chunk["filename"], *where)
        return {chunk["dataset"]: counts[""] if self.single else counts}

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator
