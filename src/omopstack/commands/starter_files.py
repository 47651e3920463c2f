"""Writes files that users go on to edit, and so never replaces one that differs."""

from pathlib import Path

from omopstack.errors import OmopstackError
from omopstack.files import explaining_os_errors, write_text


def refuse_to_replace(paths: list[Path]) -> None:
    if paths:
        remedy = "Move it away or choose another folder; nothing was written."
        raise OmopstackError(*(f"{path}: is already there, with other content. {remedy}" for path in paths))


def differs(path: Path, text: str) -> bool:
    """Whether something is at `path` other than `text`, line ends aside."""
    with explaining_os_errors(path):
        if not path.exists():
            return False
        data = text.encode()
        with path.open("rb") as file:
            return file.read(2 * len(data) + 1).splitlines() != data.splitlines()


def write_starter_files(files: dict[Path, str]) -> None:
    """Writes all of the files, or none if any would replace other content."""
    refuse_to_replace([path for path, text in files.items() if differs(path, text)])
    for path, text in files.items():
        write_text(path, text)
