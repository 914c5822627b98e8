"""The kreg-sim command. Each subcommand imports what it needs, so that --help is quick."""

import argparse
import gc
import io
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import argcomplete

from kreg_sim import __version__
from kreg_sim.errors import InputError, RunStopped, one_line, unknown

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
RESULTS = Path("results")
_EXAMPLE = """example:
  kreg-sim run truth=sine,doppler n=200,1000 'bandwidth=geomspace(0.01,0.5,25)' replicates=200

exit status: 0 done; 1 a check disagrees, a cell failed, exact values do not match, or the run was cut short;
2 bad input"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")

    def format_help(self) -> str:
        if self.get_default("handler") is not _run:
            return super().format_help()
        from kreg_sim.config.catalog import load_catalog
        from kreg_sim.config.listing import run_help

        return f"{super().format_help()}\n{run_help(load_catalog())}\n"


def _complete(prefix: str, parsed_args: argparse.Namespace, **_: Any) -> list[str]:
    from kreg_sim.config.catalog import load_catalog
    from kreg_sim.config.completion import completions

    files = argcomplete.FilesCompleter(["yaml", "yml"])(prefix) if "=" not in prefix else []
    if parsed_args.handler is _report:
        return list(files)
    catalog = load_catalog(parsed_args.config_dir)
    if parsed_args.handler is _figures:
        return completions(catalog, prefix, list(catalog.figures()))
    studies = [] if parsed_args.words else [*catalog.studies(), *files]  # A study comes first.
    return completions(catalog, prefix, studies)


def _parser() -> _Parser:
    style: dict[str, Any] = {"epilog": _EXAMPLE, "formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = _Parser(prog="kreg-sim", description="Bias-variance studies of kernel regression.", **style)
    parser.add_argument("--version", action="version", version=f"kreg-sim {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, handler: Any, summary: str, words: str | None, **extra: Any) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False, **extra)
        sub.set_defaults(handler=handler, words=[])
        if words:
            sub.add_argument("words", nargs="*", metavar=words).completer = _complete  # type: ignore[attr-defined]
        return sub

    run = add("run", _run, "simulate a study: a shipped one, a YAML file, or keys alone", "STUDY key=value", **style)
    run.add_argument("--dry-run", action="store_true", help="show the cells and the estimated cost, and stop")
    run.add_argument("--cfg", action="store_true", help="print the composed config, and stop; it runs no .py file")
    run.add_argument("-m", "--multirun", action="store_true", help="accepted, as in Hydra; lists always sweep")
    report = add("report", _report, "redraw, and merge, saved results without simulating", "DIR")
    for sub in (run, report):
        sub.add_argument(
            "--latex", metavar="TABLE", nargs="?", const="best", help="print a table as LaTeX instead; by default best"
        )
    figures = add("figures", _figures, "draw the course figures, or some of them", "NAME key=value")
    claims = add("claims", _claims, "check each of the course's claims, on one page", None)
    data = add("data", _data, "print one replicate's data as CSV", "STUDY key=value")
    data.add_argument("--cell", type=int, default=0, help="a row of summary.csv, from 0")
    data.add_argument("--replicate", type=int, default=0, help="from 0")
    listing = add("list", _list, "show the studies, the figures and the options of every key", None)
    for sub in (run, report, figures, claims):
        sub.add_argument("--out", metavar="DIR", type=Path, help="where to write; by default a new folder in results/")
    for sub in (run, figures, data, listing):
        sub.add_argument("--config-dir", metavar="DIR", help="a folder of your own config groups and studies")
    return parser


def command() -> int:
    """`main`, in a process of its own."""
    # Importing makes millions of objects and no garbage, so looking for it as often as usual wastes much time.
    gc.set_threshold(200_000)
    # The command shares out the cores itself. Idle threads of BLAS would spin on them, in every fork.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status = main(owns_the_process=True)
    gc.freeze()  # Nor need they be searched on the way out.
    return status


def main(argv: Sequence[str] | None = None, owns_the_process: bool = False) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _parser()
    argcomplete.autocomplete(parser, always_complete_options=False)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console or pipe may lack symbols such as the square.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments, later = parser.parse_known_args(words or ["--help"])  # Words may follow options.
        if flags := [word for word in later if word.startswith("-") or arguments.handler in (_list, _claims)]:
            parser.error(f"unknown option {flags[0]}")
        arguments.words = [*arguments.words, *later]
        arguments.typed = ["kreg-sim", *words]
        from kreg_sim.cores import forking_allowed

        with forking_allowed(owns_the_process):
            return int(arguments.handler(arguments))
    except InputError as error:
        print(f"error: {one_line(error)}", file=sys.stderr)
        return BAD_INPUT
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        sys.stdout = None
        return DONE
    except (OSError, RunStopped) as error:
        print(f"error: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED


def _split(words: list[str]) -> tuple[list[str], dict[str, Any]]:
    """The names before the first key=value, and the overrides."""
    from kreg_sim.config.layers import parse_overrides

    def is_override(word: str) -> bool:
        deletes_a_key = word.startswith("~") and "/" not in word
        names_a_study = word.lstrip("+").startswith("experiment=")
        return deletes_a_key or names_a_study or ("=" in word and not word.lower().endswith((".yaml", ".yml")))

    count = next((i for i, word in enumerate(words) if is_override(word)), len(words))
    return words[:count], parse_overrides(words[count:])


def _study(arguments: argparse.Namespace, loader: Any) -> Any:
    from kreg_sim.config.build import build_study

    # Hydra's own spelling is --cfg job.
    names, overrides = _split([word for word in arguments.words if not (word == "job" and "--cfg" in arguments.typed)])
    if len(names) > 1:
        raise InputError(f"expected one study and then key=value with no spaces, got {' '.join(names)!r}")
    return build_study(names[0] if names else None, overrides, arguments.config_dir, loader)


def _run(arguments: argparse.Namespace) -> int:
    from kreg_sim.config.own_code import Loader

    if arguments.cfg:
        if isinstance(sys.stdout, io.TextIOWrapper):  # It is a study file, whatever the console can show.
            sys.stdout.reconfigure(encoding="utf-8")
        print(_study(arguments, loader=None).config, end="")
        return DONE
    with Loader() as loader:
        return _simulate(_study(arguments, loader), arguments)


def _simulate(study: Any, arguments: argparse.Namespace) -> int:
    from kreg_sim.reporting import progress, terminal

    if arguments.dry_run:
        progress.show_plan(study)
        return DONE
    from kreg_sim.api import run_study
    from kreg_sim.folder import fresh_folder
    from kreg_sim.result import TABLES

    if arguments.latex not in (None, *TABLES):
        raise unknown("table", arguments.latex, TABLES)
    folder: Path | None = None

    def choose_folder() -> Path:
        nonlocal folder
        folder = arguments.out or fresh_folder(RESULTS, study.name)
        return folder

    try:
        with progress.progress_bar(f"{len(study.cells):,} cells") as bar:
            result = run_study(study, choose_folder, shlex.join(arguments.typed), bar)
    except (KeyboardInterrupt, RunStopped, OSError, MemoryError) as error:
        if folder is None:
            raise
        interrupted = isinstance(error, KeyboardInterrupt)
        again = shlex.join(arguments.typed + ([] if arguments.out else ["--out", str(folder)]))
        cause = "Interrupted" if interrupted else f"error: {str(error) or 'out of memory'}"
        print(f"{cause}. What was finished is saved; to go on, run:\n  {again}", file=sys.stderr)
        return INTERRUPTED if interrupted else FAILED
    if arguments.latex:
        print(result.to_latex(arguments.latex), end="")
    else:
        terminal.show(result, result.folder or RESULTS)
    return DONE if result.ok else FAILED


def _report(arguments: argparse.Namespace) -> int:
    from dataclasses import replace

    from kreg_sim.api import load
    from kreg_sim.folder import fresh_folder
    from kreg_sim.reporting import terminal

    if not arguments.words:
        raise InputError("report needs a result folder")
    results = [load(folder) for folder in arguments.words]
    if len(results) > 1:
        from kreg_sim.merge import merge

        results = [merge(results, shlex.join(arguments.typed))]
    (result,) = results
    if arguments.latex:
        print(result.to_latex(arguments.latex), end="")
        return DONE
    result.study = replace(result.study, figures=True)
    terminal.show(result, result.save(arguments.out or result.folder or fresh_folder(RESULTS, "merged")))
    return DONE if result.ok else FAILED


def _figures(arguments: argparse.Namespace) -> int:
    from kreg_sim.course.gallery import draw_gallery
    from kreg_sim.folder import fresh_folder

    names, overrides = _split(arguments.words)
    typed = arguments.words[len(names) :]
    page = draw_gallery(
        names, overrides, typed, arguments.out, lambda: fresh_folder(RESULTS, "figures"), arguments.config_dir
    )
    print(f"Gallery: {page}")
    return DONE


def _claims(arguments: argparse.Namespace) -> int:
    from kreg_sim.course.claims import check_claims
    from kreg_sim.folder import fresh_folder

    page = check_claims(arguments.out, lambda: fresh_folder(RESULTS, "claims"))
    print(f"Open {page}")
    return DONE


def _data(arguments: argparse.Namespace) -> int:
    import pandas as pd

    from kreg_sim.config.own_code import Loader
    from kreg_sim.simulation.draws import replicate_columns

    with Loader() as loader:
        study = _study(arguments, loader)
        columns = replicate_columns(study.cell(arguments.cell), study.seed, arguments.replicate)
    pd.DataFrame(columns).to_csv(sys.stdout, index=False)
    return DONE


def _list(arguments: argparse.Namespace) -> int:
    from kreg_sim.config.catalog import load_catalog
    from kreg_sim.config.listing import listing

    print(listing(load_catalog(arguments.config_dir)))
    return DONE
