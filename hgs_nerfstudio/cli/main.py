"""The entry point."""

import gc
import sys
import warnings
from collections.abc import Callable, Sequence

import tyro

from hgs_nerfstudio.cli import finetune
from hgs_nerfstudio.cli.actors import actors
from hgs_nerfstudio.cli.benchmark import benchmark
from hgs_nerfstudio.cli.build import build
from hgs_nerfstudio.cli.check import check
from hgs_nerfstudio.cli.curate import curate
from hgs_nerfstudio.cli.demo import demo
from hgs_nerfstudio.cli.enhance import enhance
from hgs_nerfstudio.cli.export import export
from hgs_nerfstudio.cli.generate import generate
from hgs_nerfstudio.cli.import_ import import_
from hgs_nerfstudio.cli.masks import masks
from hgs_nerfstudio.cli.pack import pack
from hgs_nerfstudio.cli.render import render
from hgs_nerfstudio.cli.report import report
from hgs_nerfstudio.cli.run import run
from hgs_nerfstudio.cli.score import score
from hgs_nerfstudio.cli.seed import seed
from hgs_nerfstudio.cli.view import view
from hgs_nerfstudio.errors import exit_on_error

OBJECTS_BETWEEN_COLLECTIONS = 20_000


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    # At its usual pace, the collector takes a sixth of the time that torch and nerfstudio need to load.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # nerfstudio's use of torch's older names is nothing that a user can mend.
    warnings.filterwarnings("ignore", category=FutureWarning, module="nerfstudio|torch")
    with exit_on_error():
        commands: list[Callable[..., None]] = [
            run,
            import_,
            demo,
            check,
            build,
            masks,
            seed,
            render,
            view,
            actors,
            pack,
            export,
            score,
            report,
            enhance,
        ]
        commands += [generate, curate, finetune.command_for(arguments), benchmark]
        tyro.extras.subcommand_cli_from_dict(
            {command.__name__.removesuffix("_"): command for command in commands},
            prog="hgs",
            description="Tools around ns-train hybrid-gs.",
            args=arguments,
            config=(tyro.conf.OmitArgPrefixes,),
        )
