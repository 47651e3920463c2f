"""How much of the machine a command may use."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from omopstack.errors import OmopstackError


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Limits:
    """`memory` is in bytes. `scratch` is a private folder for spill and unpacked files, which its owner removes."""

    scratch: Path
    jobs: int = field(default_factory=all_cores)
    memory: int | None = None

    @property
    def engine_memory(self) -> int:
        """DuckDB's share, or 0 without a limit. The rest is for what is built from its rows."""
        return (self.memory or 0) // 4

    def room_for(self, size: int, what: str) -> int:
        """How many pieces of `size` bytes, up to `jobs`, fit beside what the process holds. None at all is an error."""
        if self.memory is None:
            return self.jobs
        held = psutil.Process().memory_info().rss + self.memory // 12  # and what may be taken between two checks
        if held + size > self.memory:
            raise OmopstackError(
                f"--memory-limit: {what} needs at least {(held + size) / 1e9:.2f} GB, and the limit is "
                f"{self.memory / 1e9:.2f} GB. Raise it, or lower --jobs or the study's sampleSize. "
                "Finished work is kept."
            )
        return min(self.jobs, (self.memory - held) // max(size, 1))


def parse_memory(size: str) -> int:
    """Bytes in a size such as `8GB` or `512 MiB`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([MGT])(i?)B?", size.strip(), re.IGNORECASE)
    if not match:
        raise OmopstackError(f"--memory-limit: {size!r} is not a size. Write it like 8GB or 512MB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("MGT".index(match[2].upper()) + 2))
