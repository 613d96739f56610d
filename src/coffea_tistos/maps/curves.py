"""Turn-on curves. Each is one formula, which both our expressions and correctionlib can read."""

from dataclasses import dataclass

import numpy as np

from ..expressions.evaluation import evaluate
from ..stats import Array

_T = "((x - threshold) / width)"
# The integrals of a Crystal Ball's Gaussian core up to t, and of its tail from t on.
_CORE = "1.2533141373155 * (1 + erf({t} / 1.4142135623731))"
_TAIL = (
    "exp(-0.5 * alpha * alpha) * n / alpha / (n - 1) * pow(1 + alpha * ({t} - alpha) / n, 1 - n)"
)
_WHOLE = f"({_CORE} + {_TAIL})".format(t="alpha")
_BELOW = f"{_CORE.format(t=f'min({_T}, alpha)')} + {_TAIL.format(t='alpha')}"
CURVES = {
    "erf": f"0.5 * (1 + erf({_T} / 1.4142135623731))",
    "logistic": f"0.5 * (1 + tanh({_T} / 2))",
    "crystal-ball": f"({_BELOW} - {_TAIL.format(t=f'max({_T}, alpha)')}) / {_WHOLE}",
}
# Their start and limits.
FIXED_RANGES = {"alpha": (1.0, 0.05, 5.0), "n": (3.0, 1.05, 50.0), "floor": (0.01, 0.0, 1.0)}
STEP = 1e-6


@dataclass(frozen=True)
class Curve:
    """Its `values` have the parameters along their last axis."""

    name: str
    has_floor: bool = False

    @property
    def parameters(self) -> list[str]:
        tail = ["alpha", "n"] * (self.name == "crystal-ball")
        return ["plateau", "threshold", "width", *tail, *["floor"] * self.has_floor]

    @property
    def formula(self) -> str:
        height = "floor + (plateau - floor)" if self.has_floor else "plateau"
        return f"{height} * ({CURVES[self.name]})"

    def __call__(self, x: Array, values: Array) -> Array:
        return self._at(x, [*np.moveaxis(values, -1, 0)])

    def _at(self, x: Array, parameters: list[Array]) -> Array:
        known = dict(zip(self.parameters, parameters, strict=True)) | {"x": np.asarray(x)}
        shape = np.broadcast_shapes(*(own.shape for own in known.values()))
        columns = {
            name: own.item()
            if own.size == 1 and name != "x"
            else np.broadcast_to(own, shape).ravel()
            for name, own in known.items()
        }
        return evaluate(self.formula, lambda name, _: columns[name]).reshape(shape)

    def slopes(self, x: Array, values: Array, here: Array | None = None) -> Array:
        """By each parameter, along a new last axis. `here` is the curve, if that is at hand."""
        here, parts, found = (
            self(x, values) if here is None else here,
            [*np.moveaxis(values, -1, 0)],
            [],
        )
        for i, name in enumerate(self.parameters):
            step = STEP * (parts[2] if name in ("threshold", "width") else 1)
            found.append(
                (self._at(x, [*parts[:i], parts[i] + step, *parts[i + 1 :]]) - here) / step
            )
        return np.moveaxis(np.array(found), 0, -1)

    def reaches(self, fraction: float, values: Array) -> tuple[Array, Array]:
        """Where it has this fraction of its plateau, and the slopes of that by the parameters."""
        low, high = (values[..., 1] + end * values[..., 2] for end in (-50, 1e12))
        for _ in range(90):
            is_above = self(x := (low + high) / 2, values) > fraction * values[..., 0]
            low, high = np.where(is_above, low, x), np.where(is_above, x, high)
        slopes = self.slopes(x, values) - fraction * (np.arange(values.shape[-1]) == 0)
        return np.asarray(x), slopes / slopes[..., 1:2]  # it moves as the threshold does
