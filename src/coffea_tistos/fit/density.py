"""A model's shapes on the mass bins, for thousands of parameter values in one call."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import tensorflow as tf
import zfit

from ..errors import InputError
from ..settings.model import Model, OwnPdf, Pdf
from ..stats import Array
from .pdfs import quadrature
from .shapes import build_components, floating_parameters, width_parameters

MIN_POINTS = 200


class BinnedShape:
    """One component. Called with rows of its parameters, it gives the share of each mass bin."""

    def __init__(self, pdf: Pdf, edges: Array) -> None:
        parameters = floating_parameters(pdf)
        self.names = [parameter.label for parameter in parameters]
        points, self._weights = quadrature(edges, max(2, -(-MIN_POINTS // (len(edges) - 1))))
        # The sum over the bins normalises it, but the terms of a sum need their own integrals.
        norm = None if isinstance(pdf, zfit.pdf.BaseFunctor) else False

        def density(row: tf.Tensor) -> tf.Tensor:
            with _reading_from(row, parameters):
                return pdf.pdf(points.ravel(), norm=norm)

        def densities(rows: tf.Tensor) -> tf.Tensor:
            if parameters:
                return tf.vectorized_map(density, rows, warn=False)
            return tf.tile(density(rows)[None], [tf.shape(rows)[0], 1])

        spec = tf.TensorSpec([None, len(parameters)], tf.float64)
        self._values = tf.function(densities, autograph=False).get_concrete_function(spec)

    def __call__(self, rows: Array) -> Array:
        values = self._values(tf.constant(rows)).numpy()
        integrals = np.einsum("rmk,mk->rm", values.reshape(-1, *self._weights.shape), self._weights)
        with np.errstate(all="ignore"):
            return integrals / integrals.sum(axis=1, keepdims=True)


@contextmanager
def _reading_from(row: tf.Tensor, parameters: Sequence[zfit.Parameter]) -> Iterator[None]:
    """While a PDF is traced, its parameters read from a tensor, which TensorFlow can vectorise.

    The parameters keep their own values, so a user's model is left as it was.
    """
    for i, parameter in enumerate(parameters):
        parameter.value = parameter.read_value = lambda i=i: row[i]
    try:
        yield
    finally:
        for parameter in parameters:
            del parameter.value, parameter.read_value


@dataclass(frozen=True)
class BinnedModel:
    """The components, with the start value and the limits of each floating parameter."""

    edges: Array
    components: dict[str, BinnedShape]
    signal: str
    parameters: dict[str, tuple[float, float, float]]
    widths: frozenset[str]


def bin_model(model: Model, edges: Array) -> BinnedModel:
    if any(isinstance(shape, OwnPdf) for shape in model.components.values()):
        return _bin_model(model, edges)  # its owner may change it between calls
    return _bin_described(json.dumps(model.describe() | {"variable": "mass"}), tuple(edges))


@lru_cache(maxsize=16)
def _bin_described(description: str, edges: tuple[float, ...]) -> BinnedModel:
    """Tracing takes longer than fitting, so variations and datasets share it."""
    return _bin_model(Model.parse(json.loads(description)), np.array(edges))


def _bin_model(model: Model, edges: Array) -> BinnedModel:
    pdfs = build_components(model)
    floating = {id(p): p for pdf in pdfs.values() for p in floating_parameters(pdf)}.values()
    parameters = {}
    for p in floating:
        low, high = -np.inf if p.lower is None else p.lower, np.inf if p.upper is None else p.upper
        parameters[p.label] = float(p.value()), float(low), float(high)
    if len(parameters) < len(floating):
        raise InputError("two different parameters of the zfit model have the same name or label")
    shapes = {name: BinnedShape(pdf, edges) for name, pdf in pdfs.items()}
    widths = frozenset(p.label for p in width_parameters(pdfs[model.signal]))
    return BinnedModel(edges, shapes, model.signal, parameters, widths)
