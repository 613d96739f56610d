"""The commands and their flags. Nothing heavy is imported here, so `--help` is instant."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from ..errors import InputError, unknown

METHODS = {
    "count": "efficiencies from plain counts or ready-made sWeights",
    "sideband": "efficiencies after sideband subtraction",
    "fit-count": "efficiencies from a mass fit in every bin",
    "sweights": "efficiencies from one mass fit and sPlot",
}
STYLES = ("LHCb", "CMS", "ATLAS", "ALICE", "plain")
_FLAGS = {
    "absent_lines_did_not_fire=True": "--absent-lines-did-not-fire",
    "one_per_event=True": "--one-per-event",
    "unfiltered=True": "--unfiltered",
    "trig=False": "--no-trig",
    "`min_entries`": "--min-entries",
    "`given`": "--given",
    "`adjust_for`": "--adjust-for",
    "`simulation`": "--simulation",
}


def with_flags(message: str, command: str) -> str:
    """Messages name Python's arguments, as a study's keys do. The other commands have flags."""
    for argument, flag in _FLAGS.items() if command != "run" else ():
        message = message.replace(argument, flag)
    return message


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Name the nearest flag for a misspelt one, before a required one is missed."""
        for word in args or () if self.get_default("action") else ():
            flag = word.partition("=")[0]
            if flag.startswith("--") and flag not in self._option_string_actions:
                raise unknown("flag", flag, self._option_string_actions, self.prog)
        return super().parse_known_args(args, namespace)


def many(to: argparse._ActionsContainer, flag: str, what: str, text: str, **more: Any) -> None:
    """A flag with several values. Given twice, it keeps both."""
    to.add_argument(flag, nargs="+", action="extend", default=[], metavar=what, help=text, **more)


def build_parser() -> Parser:
    parser = Parser(prog="tistos", description="Trigger and selection efficiencies from data.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: str, text: str) -> Parser:
        own = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        own.set_defaults(action=action, command=name)
        return own

    demo = command("demo", "tools:demo", "try all methods on a generated sample")
    demo.add_argument("--output", type=Path, default=Path("tistos-demo"), metavar="FOLDER")
    demo.add_argument("--candidates", type=int, default=200_000, metavar="N")
    demo.add_argument("--seed", type=int, default=1)

    for name, text in METHODS.items():
        _measurement_flags(command(name, "measure:measure", text))

    text = "compare TISTOS with the truth, in truth-matched simulation"
    _measurement_flags(command("closure", "closure:compare", text), estimates=False)

    merge = command("merge", "tools:merge", "add the counts of separate jobs")
    merge.add_argument("counts", nargs="+", metavar="COUNTS.npz")
    merge.add_argument("--output", required=True, metavar="SUM.npz")

    inspect = command("inspect", "studies:inspect", "list a file's lines, and start a study")
    inspect.add_argument("file", nargs="+", metavar="FILE[:TREE]")
    inspect.add_argument("--tree")
    inspect.add_argument("--particle", metavar="NAME", help="by default the head of the decay")
    inspect.add_argument("--lines", metavar="PATTERN", help="list all that contain it")
    inspect.add_argument("--branches", metavar="PATTERN", help="list the branches that contain it")
    inspect.add_argument("--output", metavar="STUDY.yaml", help="by default a new study.yaml")

    run = command("run", "studies:run", "run a study, from the files to the report")
    run.add_argument("study", metavar="STUDY.yaml")
    run.add_argument("--output", type=Path, metavar="FOLDER", help="by default STUDY-results")
    _execution_flags(run)

    command("schema", "studies:schema", "print the JSON schema of study files")

    _apply_flags(command("apply", "applying:apply", "weight another sample with maps"))

    separation = command("separation", "studies:separation", "rank variables by separation")
    _sample_flags(separation, required=True)
    separation.add_argument("--fraction", type=float, default=0.5, help="of signal (default 0.5)")
    separation.add_argument("--output", metavar="RANKING.json")

    train = command("train", "studies:train", "train and validate k-fold BDTs")
    train.add_argument("--config", metavar="TRAINING.yaml", help="all settings; flags override it")
    _sample_flags(train, required=False)
    many(train, "--event-id", "EXPRESSION", "keeps the candidates of an event in one fold")
    train.add_argument("--folds", type=int, metavar="K", help="default 5")
    train.add_argument(
        "--max-candidates", type=int, metavar="N", help="of each class, drawn evenly"
    )
    train.add_argument("--threads", type=int, metavar="N")
    train.add_argument("--no-report", action="store_true", help="write only the models and metrics")
    train.add_argument("--output", type=Path, required=True, metavar="FOLDER")

    score = command("score", "studies:score", "write a BDT's score as a friend tree")
    score.add_argument("model", metavar="MODEL.json")
    many(score, "--path", "FILE", "the sample", required=True)
    score.add_argument("--tree")
    score.add_argument("--candidates", metavar="COLLECTION", help="by default the training's")
    score.add_argument("--name", default="bdt", help="of the branch (default bdt)")
    score.add_argument("--output", required=True, metavar="FRIEND.root")
    return parser


def _apply_flags(parser: Parser) -> None:
    kinds = "RESULT.json, STUDY-FOLDER:MEASUREMENT, FILE.json:CORRECTION or FILE.root:HISTOGRAM"
    parser.add_argument(
        "maps",
        nargs="+",
        metavar="MAP",
        help=f"{kinds}. Several are multiplied, or are those of the legs",
    )
    maps = parser.add_argument_group("the maps")
    maps.add_argument("--efficiency", metavar="KIND", help="tos (default), tis, trig or pass")
    maps.add_argument("--sample", default="data", help="of a study, such as 'data 2018'")
    maps.add_argument("--scale-factor", action="store_true", help="a study's, not its efficiency")
    many(maps, "--relative-to", "MAP", "the simulation's, for a data-over-simulation weight")
    many(maps, "--input", "NAME=VALUE", "fixed inputs of a correction")
    maps.add_argument("--clamp", action="store_true", help="outside the map, use the nearest bin")
    maps.add_argument("--interpolate", action="store_true", help="between the centres of the bins")

    data = parser.add_argument_group("the sample")
    many(data, "--path", "FILE", "files, globs or FILE:TREE", required=True)
    data.add_argument("--tree")
    many(data, "--friend-path", "FILE", "trees with further branches for the same entries")
    many(data, "--variables", "EXPRESSION", "the map's variables in this sample, if they differ")
    data.add_argument(
        "--leg",
        nargs="+",
        action="append",
        default=[],
        metavar="EXPRESSION",
        help="those of one particle; give it once for each",
    )
    many(data, "--particles", "NAME", "the legs, for a map in probe_<name>")
    data.add_argument("--candidates", metavar="COLLECTION", help="the legs, in NanoAOD")
    data.add_argument("--combine", choices=("any", "all", "asymmetric"), help="the legs")
    many(data, "--cut", "EXPRESSION", "the candidates to average over")
    many(data, "--weight", "EXPRESSION", "their weights in the average")

    out = parser.add_argument_group("output")
    out.add_argument("--output", metavar="FRIEND.root", help="a friend tree of the weights")
    out.add_argument("--name", default="efficiency", help="of its branch (default efficiency)")
    out.add_argument("--replicas", type=int, default=0, metavar="N", help="random copies of it")
    out.add_argument("--seed", type=int, default=0, help="of those")


def _sample_flags(parser: Parser, *, required: bool) -> None:
    for name in ("signal", "background"):
        many(parser, f"--{name}", "FILE:TREE", f"the {name} sample", required=required)
        many(parser, f"--{name}-cut", "EXPRESSION", f"cuts on the {name}")
        many(parser, f"--{name}-weight", "EXPRESSION", f"weights of the {name}")
    many(parser, "--variables", "EXPRESSION", "the inputs", required=required)
    parser.add_argument("--candidates", metavar="COLLECTION", help="such as NanoAOD's Photon")


def _execution_flags(parser: Parser) -> None:
    group = parser.add_argument_group("running")
    group.add_argument("--threads", type=int, metavar="N", help="by default one a core, up to 8")
    where = group.add_mutually_exclusive_group()
    where.add_argument("--processes", type=int, metavar="N", help="for a machine with many cores")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this dask scheduler")
    group.add_argument("--skip-bad-files", action="store_true", help="leave out unreadable files")


def _measurement_flags(parser: Parser, *, estimates: bool = True) -> None:
    data = parser.add_argument_group("data")
    many(data, "--path", "FILE", "files, globs, FILE:TREE, a .txt list, or a coffea fileset")
    data.add_argument("--tree", help="needed only where a file has several")
    many(data, "--friend-path", "FILE", "trees with further branches for the same entries")
    data.add_argument("--friend-tree", metavar="TREE")
    data.add_argument("--counts", metavar="COUNTS.npz", help="use saved counts, and read no data")

    what = parser.add_argument_group("what to measure")
    what.add_argument("--binning", metavar="FILE", help="variables and their bins")
    what.add_argument("--particle", metavar="NAME")
    many(what, "--candidates", "NAME", "a jagged collection, or particles that are each the probe")
    many(what, "--tis", "LINE", "names or regular expressions")
    many(what, "--tos", "LINE", "OR within a level, AND between levels")
    many(what, "--tos-particle", "NAME", "take TOS from any of these particles")
    trig = what.add_mutually_exclusive_group()
    many(trig, "--trig", "LINE", "by default the TOS lines")
    trig.add_argument("--no-trig", action="store_true", help="leave the Trig efficiency out")
    what.add_argument("--absent-lines-did-not-fire", action="store_true", help="in some files")
    what.add_argument("--pass", dest="passes", metavar="EXPRESSION", help="tag and probe")
    many(what, "--cut", "EXPRESSION", "conditions that candidates must meet")
    many(what, "--given", "EXPRESSION", "conditions on earlier trigger levels")
    many(what, "--adjust-for", "EXPRESSION", "further variables that drive both TIS and TOS")
    what.add_argument("--adjustment", metavar="FILE", help="their models, for a batch of jobs")
    many(what, "--weight", "EXPRESSION", "event weights, multiplied")
    what.add_argument("--sweight", metavar="EXPRESSION", help="a ready-made sWeight, for `count`")
    many(what, "--event-id", "EXPRESSION", "report the candidates for each event")
    what.add_argument("--one-per-event", action="store_true", help="keep one of them, by hash")
    many(what, "--bdt", "NAME=MODEL.json", "a trained score, for use in any expression")

    _execution_flags(parser)
    if estimates:
        _estimate_flags(parser)
        return
    parser.add_argument("--output", metavar="CLOSURE.json", help="the numbers")
    parser.add_argument("--report", metavar="REPORT.html", help="their table and plot")
    parser.add_argument("--style", choices=STYLES, default="LHCb", help="of that plot")


def _estimate_flags(parser: Parser) -> None:
    shapes = parser.add_argument_group("samples that give each bin and cell its shapes")
    many(shapes, "--simulation", "FILE", "of the signal, or its counts' .npz")
    many(shapes, "--control", "FILE", "for a Template with `control`, such as same-sign pairs")
    for name in ("data", "simulation", "control"):
        many(shapes, f"--{name}-cut", "EXPRESSION", f"for the {name} alone, beside --cut")
        many(shapes, f"--{name}-weight", "EXPRESSION", "likewise, beside --weight")

    how = parser.add_argument_group("how to estimate")
    how.add_argument("--sideband", metavar="FILE", help="the windows")
    how.add_argument("--fit-description", metavar="FILE", help="the mass model")
    how.add_argument("--workspace", help=argparse.SUPPRESS)
    many(how, "--fix", "PARAMETER", "hold at the reference's, simulation's or whole sample's")
    many(how, "--constrain", "PARAMETER", "constrain to that value within its error")
    many(how, "--share", "PARAMETER", "keep the signal's parameter equal in all cells")
    how.add_argument("--reference", metavar="RESULT.json", help="a fit to simulation")
    how.add_argument("--minimiser", choices=("scoring", "zfit"))
    how.add_argument("--max-attempts", dest="attempts", type=int, metavar="N", help="of zfit")
    how.add_argument("--interval", choices=("generalised-wilson", "wilson", "poisson"))
    how.add_argument("--confidence", type=float, metavar="LEVEL", help="default 0.68")
    how.add_argument("--min-entries", type=float, metavar="N", help="leave sparser bins undefined")
    how.add_argument("--unfiltered", action="store_true", help="no trigger filtered the sample")

    out = parser.add_argument_group("output")
    out.add_argument("--output", required=True, metavar="FILE", help=".json, .root or counts' .npz")
    out.add_argument("--save-counts", metavar="COUNTS.npz", help="keep the counts too")
    out.add_argument("--learn", action="store_true", help="write only the --adjustment, as .json")
    out.add_argument("--report", metavar="REPORT.html", help="plots, every fit, and the settings")
    out.add_argument("--style", choices=STYLES, default="LHCb", help="of the report's figures")
    out.add_argument("--label", metavar="TEXT", help="on them, by default Preliminary")
    out.add_argument("--energy", type=float, metavar="TEV")
    out.add_argument("--luminosity", type=float, metavar="PER_FB")
    many(out, "--log-axes", "VARIABLE", "those that are drawn on a logarithmic scale")
    out.add_argument("--outputs", choices=("note", "all"), help="which figures and tables")
