"""Arguments that several commands share."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
PATH = click.Path(path_type=Path)


def out(what: str = "The folder to write into.", metavar: str = "DIR") -> Decorator:
    return click.option("--out", type=PATH, required=True, metavar=metavar, help=what)


def study(command: Callable[..., None]) -> Callable[..., None]:
    """`STUDY --databases FILE`. Both files are checked before anything slow is imported."""

    @click.argument("study", type=PATH)
    @click.option("--databases", type=PATH, required=True, metavar="FILE", help="This site's databases.json.")
    @functools.wraps(command)
    def checked(**arguments: Any) -> None:
        from omopstack.spec.reading import load_specification

        load_specification(arguments["study"], arguments["databases"])
        command(**arguments)

    return checked


def _limit_threads(context: click.Context, option: click.Parameter, jobs: int | None) -> int | None:
    """These libraries size their thread pools when they are imported."""
    if jobs:
        os.environ.update(dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS"), str(jobs)))
    return jobs


jobs = click.option(
    "--jobs", type=click.IntRange(1), metavar="N", callback=_limit_threads, help="Cores to use. Default: all."
)
memory_limit = click.option("--memory-limit", metavar="SIZE", help="Memory to stay within, such as 8GB.")


def limits(command: Callable[..., None]) -> Callable[..., None]:
    return jobs(memory_limit(command))


def long_run(command: Callable[..., None]) -> Callable[..., None]:
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="Fit on this site's Dask cluster.")
    fresh = click.option("--fresh", is_flag=True, help="Redo work that is already finished.")
    return limits(scheduler(fresh(command)))
