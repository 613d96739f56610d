"""That a trigger's lines are in the files, before any of them is read."""

from collections.abc import Iterable

from ..counts import absent_line
from ..errors import prefixed
from ..inputs.data_files import File
from ..settings import TisTos, Trigger


def check_lines(trigger: Trigger, files: Iterable[File], *, exist: bool, alike: bool) -> None:
    """Each line must `exist` in some file, and unless it may be absent, be in all `alike`."""
    paths = {file.names: file.path for file in reversed(list(files)) if file.steps}
    if not (isinstance(trigger, TisTos) and paths):
        return
    lenient = trigger.absent_lines_did_not_fire
    with prefixed([*paths.values()][-1]):
        strictly = trigger.replace(absent_lines_did_not_fire=lenient and not exist)
        expected = strictly.resolve(dict.fromkeys(name for names in paths for name in names)).lines
    if lenient or not alike or len(paths) == 1:
        return
    loosely = trigger.replace(absent_lines_did_not_fire=True)
    found = {path: loosely.resolve(set(names)).lines for names, path in paths.items()}
    for role, line in ((role, line) for role, lines in expected.items() for line in lines):
        if False in (has := {line in own[role]: path for path, own in found.items()}):
            raise absent_line(line, has[False], has.get(True, "another file"))
