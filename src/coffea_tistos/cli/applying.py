"""`tistos apply`."""

from argparse import Namespace
from pathlib import Path

from ..errors import InputError
from ..maps.applying import apply_map
from ..maps.loading import read_map
from ..maps.scale_factors import scale_factor
from .running import given


def apply(options: Namespace) -> None:
    maps = [_map(spec, options, options.sample) for spec in options.maps]
    if options.relative_to:
        if len(options.relative_to) != len(maps) or options.scale_factor:
            raise InputError("--relative-to takes one map of the simulation for each of the data")
        below = (
            _map(spec, options, options.sample.replace("data", "simulation", 1))
            for spec in options.relative_to
        )
        maps = [*map(scale_factor, maps, below)]
    if any("=" not in own for own in options.input):
        raise InputError(f"--input takes NAME=VALUE, but got {' '.join(options.input)!r}")
    flags = "tree variables particles combine candidates clamp interpolate name replicas seed"
    own = given(options, flags, legs=options.leg, cuts=options.cut, weights=options.weight)
    own |= {"inputs": dict(text.split("=", 1) for text in options.input), "friend": options.output}
    print(apply_map(maps, options.path, friends=options.friend_path, **own))


def _map(spec: str, options: Namespace, sample: str) -> object:
    folder, _, measurement = (spec, "", "") if Path(spec).is_dir() else spec.rpartition(":")
    if not (folder and Path(folder).is_dir()):
        if options.scale_factor:
            raise InputError(f"--scale-factor is for a study's folder, not for {spec}")
        return read_map(spec, options.efficiency)
    from ..study.outcome import Outcome

    outcome = Outcome.load(folder)
    if not measurement and len(outcome.results) > 1:
        raise InputError(f"name one of {', '.join(outcome.results)}, as in {folder}:MEASUREMENT")
    measurement = measurement or next(iter(outcome.results))
    kind = options.efficiency or next(iter(outcome.result(measurement, sample)))
    return (outcome.scale_factor if options.scale_factor else outcome.efficiency)(
        measurement, kind, sample
    )["bins"]
