"""TIS and TOS from the hits themselves (LHCb-PUB-2014-039), where no flags were stored."""

import awkward as ak
import numpy as np

from ..errors import InputError
from .branches import Column


def classify_hits(
    signal_hits: Column,
    trigger_hits: Column,
    *,
    tos_overlap: float = 0.7,
    tis_overlap: float = 0.01,
) -> Column:
    """The flags `tis`, `tos` and `trig` of signal candidates, from the hits that a line shares.

    >>> classify_hits([[1, 2, 3, 4]], [[[1, 2, 3, 9], [7, 8]]]).tos

    Hit identifiers are events x candidates x hits; the signal may also be events x hits. TOS: some
    trigger candidate has at least `tos_overlap` of its hits in the signal. TIS: one has less than
    `tis_overlap`. A trigger candidate without hits makes Trig true, but neither TIS nor TOS.
    """
    if not 0 <= tis_overlap <= tos_overlap <= 1:
        raise InputError("the overlaps must satisfy 0 <= tis_overlap <= tos_overlap <= 1")
    signal, trigger = ak.Array(signal_hits), ak.Array(trigger_hits)
    if len(signal) != len(trigger):
        raise InputError(f"signal hits of {len(signal)} events, trigger hits of {len(trigger)}")
    if signal.ndim == 3:
        counts = ak.num(signal, axis=1)
        repeated = trigger[np.repeat(np.arange(len(counts)), counts)]
        overlaps = {"tos_overlap": tos_overlap, "tis_overlap": tis_overlap}
        flat = classify_hits(ak.flatten(signal), repeated, **overlaps)
        return ak.unflatten(flat, counts)
    n_hits = ak.num(trigger, axis=2)
    online, offline = ak.unzip(ak.cartesian([ak.flatten(trigger, axis=2), signal], nested=True))
    in_signal = ak.flatten(ak.any(online == offline, axis=2))
    shared = ak.unflatten(ak.sum(ak.unflatten(in_signal, ak.flatten(n_hits)), 1), ak.num(trigger))
    overlap = shared[n_hits > 0] / n_hits[n_hits > 0]
    tis, tos = ak.any(overlap < tis_overlap, axis=1), ak.any(overlap >= tos_overlap, axis=1)
    return ak.zip({"tis": tis, "tos": tos, "trig": ak.num(trigger, axis=1) > 0})
