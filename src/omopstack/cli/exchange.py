"""Commands that read outboxes alone."""

from pathlib import Path

import click

import omopstack
from omopstack.cli import options, printing
from omopstack.errors import OmopstackError


@click.command()
@click.argument("folder", type=options.PATH)
def audit(folder: Path) -> None:
    """Check an outbox, and show what would leave the site."""
    found = omopstack.audit(folder)
    if found.faults:
        raise OmopstackError(*found.faults)
    click.echo("\n".join([*found.summary, ""]))
    printing.table(found.files.columns, found.files.rows())
    click.echo(
        "\nPassed: every file matches the manifest, its schema and those rules. No schema has room for a patient's row."
    )


@click.command()
@click.argument("folders", type=options.PATH, nargs=-1, required=True, metavar="FOLDER...")
@options.out("performance.csv and report.html go here.")
def report(folders: tuple[Path, ...], out: Path) -> None:
    """Build the report from the sites' outboxes."""
    printing.report(omopstack.report(folders, out))


COMMANDS = (audit, report)
