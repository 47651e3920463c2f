"""Where the shipped `sql/` and `cohorts/` folders are: inside the wheel, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]

SQL = _ROOT / "sql"
COHORTS = _ROOT / "cohorts"
