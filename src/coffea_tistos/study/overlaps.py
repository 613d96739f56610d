"""Datasets that share files are summed only if their cuts keep them apart."""

from collections.abc import Collection, Mapping

from ..counts import Counts, Recipe
from ..errors import InputError
from ..settings import PassFail
from ..settings.base import listed
from .parts import StudyDataset


def overlap_recipe(datasets: Mapping[str, StudyDataset], like: Recipe) -> Recipe:
    """Its passing candidates belong to several of these. They are those of `like`."""
    define, members = dict(like.define), []
    for i, own in enumerate(datasets.values()):
        cuts = {f"cut {i} {j}": cut for j, cut in enumerate((*listed(own.lumi_mask), *own.cuts))}
        define |= own.define | cuts
        members.append(" && ".join(["true", *(f"`{name}`" for name in cuts)]))
    several = " + ".join(f"({own} ? 1 : 0)" for own in members) + " > 1"
    return Recipe(trigger=PassFail(several), define=define, candidates=like.candidates)


def check_apart(names: Collection[str], counts: Counts) -> None:
    if twice := counts.values[counts.holds("pass")].sum():
        raise InputError(
            f"the datasets {' and '.join(names)} would count {twice:,.0f} candidates twice; "
            "give them cuts that exclude each other, or different periods"
        )
