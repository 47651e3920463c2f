"""How many tasks fit under `--memory-limit`."""

from omopstack.errors import OmopstackError
from omopstack.limits import Limits
from omopstack.site.data import SiteData

PROCESS_BYTES = 500_000_000
TASK_BYTES = 100_000_000
TASK_BYTES_PER_ROW = 1000


def matrix_bytes(data: SiteData) -> int:
    return sum(array.nbytes for matrix in data.matrices.values() for array in matrix.design.packed)


def threads_within(limits: Limits, data: SiteData) -> int:
    """A task copies at most the whole matrix, and keeps some vectors with an entry per row."""
    if limits.memory is None:
        return limits.jobs
    shared = PROCESS_BYTES + matrix_bytes(data)
    each = TASK_BYTES + matrix_bytes(data) + TASK_BYTES_PER_ROW * len(data.people)
    if shared + each > limits.memory:
        raise OmopstackError(
            f"--memory-limit: {len(data.people):,} entries need about {(shared + each) / 1e9:.1f} GB. "
            "Raise the limit, or lower the study's sampleSize."
        )
    return min(limits.jobs, (limits.memory - shared) // each)
