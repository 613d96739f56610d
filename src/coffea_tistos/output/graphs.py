"""ROOT's graph with asymmetric errors, which uproot describes but stops short of writing."""

import numpy as np
import uproot
from uproot.models.TGraph import Model_TGraphAsymmErrors_v3 as Described

from ..stats import Array


class Model_TGraphAsymmErrors_v3(Described):  # uproot reads the class's name
    def _serialize(self, out: list[bytes], header: bool, name: str, tobject_flags: int) -> None:
        start = len(out)
        self._bases[0]._serialize(out, True, name, tobject_flags)
        out += [b"\x01" + self._members[key].astype(">f8").tobytes() for key in self.member_names]
        out.insert(start, uproot.serialization.numbytes_version(sum(map(len, out[start:])), 3))


def graph(label: str, edges: Array, value: Array, low: Array, high: Array) -> object:
    """A point at the centre of each bin that is defined."""
    known = np.isfinite(value)
    x, half = ((edges[1:] + sign * edges[:-1])[known] / 2 for sign in (1, -1))
    points = uproot.as_TGraph(
        {"x": np.zeros(1), "y": np.zeros(1)}, "", label.replace(";", ","), minY=0, maxY=1.05
    )
    points._members |= {"fNpoints": len(x), "fX": x, "fY": value[known]}
    whole = Model_TGraphAsymmErrors_v3.empty()
    whole._bases.append(points)
    errors = half, half, (value - low)[known], (high - value)[known]
    whole._members |= zip(whole.member_names, errors, strict=True)
    return whole
