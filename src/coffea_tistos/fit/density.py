"""A model's shapes on the mass bins, for thousands of parameter values in one call."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from math import prod

import numpy as np
import tensorflow as tf
import zfit

from ..errors import InputError, unknown
from ..settings import SIMULATION, Pdf, Shape
from ..settings.model import InCells, Model, OwnPdf
from ..stats import Array, normalised
from .binned import ADMIXTURE, Binned, BinnedModel, Change, Grid, Mixture, Smeared, Templates
from .pdfs import quadrature
from .shapes import floating_parameters, to_pdf, width_parameters

MIN_POINTS = 200


class BinnedPdf(Binned):
    def __init__(self, pdf: Pdf, edges: Array) -> None:
        parameters = floating_parameters(pdf)
        self.names = [parameter.label for parameter in parameters]
        self.widths = {parameter.label for parameter in width_parameters(pdf)}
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

    def __call__(self, rows: Array, templates: Templates) -> Array:
        *many, n = rows.shape
        values = self._values(tf.constant(rows.reshape(prod(many), n))).numpy()
        points = values.reshape(*many, *self._weights.shape)
        return normalised(np.einsum("...mk,mk->...m", points, self._weights))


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


def _bin_shape(shape: Shape | OwnPdf, model: Model, edges: Array) -> Binned:
    if isinstance(shape, OwnPdf) or not shape.samples:
        return BinnedPdf(to_pdf(shape, model), edges)
    if shape.function == "Sum":
        terms = [_bin_shape(term, model, edges) for term in shape.shapes]
        return Mixture(list(shape.parameters), terms)
    template, *resolution = shape.shapes or [shape]
    pdfs = (to_pdf(own, model, as_resolution=True) for own in resolution)
    kernel = next((BinnedPdf(pdf, Grid(edges).around_zero) for pdf in pdfs), None)
    return Smeared(str(template.sample), list(template.parameters), edges, kernel)


def bin_model(model: Model, edges: Array) -> BinnedModel:
    if not model.is_described:
        return _bin_model(model, edges)  # its owner may change it between calls
    return _bin_described(json.dumps(model.describe() | {"variable": "mass"}), tuple(edges))


@lru_cache(maxsize=16)
def _bin_described(description: str, edges: tuple[float, ...]) -> BinnedModel:
    """Tracing takes longer than fitting, so variations and datasets share it."""
    return _bin_model(Model.parse(json.loads(description)), np.array(edges))


def _bin_model(model: Model, edges: Array) -> BinnedModel:
    limits = {name: (p.start, p.low, p.high) for name, p in model.parameters().items()}
    limits |= {ADMIXTURE: (0.0, 0.0, 0.0)} if SIMULATION in model.samples else {}
    pdfs = (to_pdf(shape, model) for _, shape in model.parts if isinstance(shape, OwnPdf))
    for p in {id(p): p for pdf in pdfs for p in floating_parameters(pdf)}.values():
        if p.label in limits:
            raise InputError(f"two different parameters of the model have the same name, {p.label}")
        low, high = -np.inf if p.lower is None else p.lower, np.inf if p.upper is None else p.upper
        limits[p.label] = float(p.value()), float(low), float(high)
    for name in model.by_cell - limits.keys():
        raise unknown("floating parameter", name, limits)

    def binned(own: Model | InCells) -> dict[str, Binned]:
        return {name: _bin_shape(shape, model, edges) for name, shape in own.components.items()}

    changes = []
    for group, own in model.cells.items():
        renamed = {name: f"{name}[{group}]" for name in own.parameters}
        limits |= {renamed[name]: (p.start, p.low, p.high) for name, p in own.parameters.items()}
        changes.append(Change(group, binned(own), renamed))
    return BinnedModel(edges, model.names, model.signals, limits, binned(model), changes)
