"""TIS and TOS from the hits themselves (LHCb-PUB-2014-039), where no flags were stored."""

import awkward as ak

from ..errors import InputError
from .branches import Column


def classify_hits(
    signal_hits: Column,
    trigger_hits: Column,
    *,
    tos_overlap: float = 0.7,
    tis_overlap: float = 0.01,
) -> Column:
    """Classify signal candidates by the hits that they share with a line's trigger candidates.

    >>> classify_hits([[1, 2, 3, 4]], [[[1, 2, 3, 9], [7, 8]]]).tos

    Parameters
    ----------
    signal_hits
        Hit identifiers: events x hits, or events x signal candidates x hits.
    trigger_hits
        Hit identifiers: events x trigger candidates x hits.
    tos_overlap
        TOS: some trigger candidate has at least this fraction of its hits in the signal.
    tis_overlap
        TIS: some trigger candidate has less than this fraction of its hits in the signal.

    Returns
    -------
    A record of `tis`, `tos` and `trig` for each signal candidate. A trigger candidate without hits
    makes Trig true, but neither TIS nor TOS.
    """
    if not 0 <= tis_overlap <= tos_overlap <= 1:
        raise InputError("the overlaps must satisfy 0 <= tis_overlap <= tos_overlap <= 1")
    signal, trigger = ak.Array(signal_hits), ak.Array(trigger_hits)
    if len(signal) != len(trigger):
        raise InputError(f"signal hits of {len(signal)} events, trigger hits of {len(trigger)}")
    if signal.ndim == 3:
        counts = ak.num(signal, axis=1)
        event = ak.flatten(
            ak.broadcast_arrays(ak.local_index(counts), ak.local_index(signal, 1))[0]
        )
        flat = classify_hits(
            ak.flatten(signal), trigger[event], tos_overlap=tos_overlap, tis_overlap=tis_overlap
        )
        return ak.unflatten(flat, counts)
    n_hits = ak.num(trigger, axis=2)
    online, offline = ak.unzip(ak.cartesian([ak.flatten(trigger, axis=2), signal], nested=True))
    in_signal = ak.flatten(ak.any(online == offline, axis=2))
    shared = ak.unflatten(ak.sum(ak.unflatten(in_signal, ak.flatten(n_hits)), 1), ak.num(trigger))
    overlap = shared[n_hits > 0] / n_hits[n_hits > 0]
    return ak.zip(
        {
            "tis": ak.any(overlap < tis_overlap, axis=1),
            "tos": ak.any(overlap >= tos_overlap, axis=1),
            "trig": ak.num(trigger, axis=1) > 0,
        }
    )
