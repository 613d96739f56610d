"""That a trigger's lines are in the files, before any of them is read."""

from collections.abc import Iterable
from itertools import chain

from ..counts import Recipe, absent_line
from ..errors import prefixed
from ..inputs.data_files import File
from ..settings import TisTos
from ..settings.pairs import visible


def check_lines(recipe: Recipe, files: Iterable[File], *, exist: bool, alike: bool) -> None:
    """Each line must `exist` in some file, and unless it may be absent, be in all `alike`."""
    paths = {file.names: file.path for file in reversed(list(files)) if file.steps}
    if not (isinstance(trigger := recipe.trigger, TisTos) and paths):
        return
    lenient = trigger.absent_lines_did_not_fire
    with prefixed([*paths.values()][-1]):
        strictly = trigger.replace(absent_lines_did_not_fire=lenient and not exist)
        expected = strictly.resolve(visible(recipe.candidates, chain(*paths))).lines
    if lenient or not alike or len(paths) == 1:
        return
    loosely = trigger.replace(absent_lines_did_not_fire=True)
    found = {
        path: loosely.resolve(visible(recipe.candidates, names)).lines
        for names, path in paths.items()
    }
    for role, line in ((role, line) for role, lines in expected.items() for line in lines):
        if False in (has := {line in own[role]: path for path, own in found.items()}):
            raise absent_line(line, has[False], has.get(True, "another file"))
