"""The error that users see: what is wrong, where, and what to do about it."""


class OmopstackError(Exception):
    """One or more problems that the user can mend. Each names its place and its remedy."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n".join([f"{len(self.problems)} problems:", *(f"  - {problem}" for problem in self.problems)])


class Problems:
    """Collects the errors of several `with problems:` blocks, to report them all at once."""

    def __init__(self, *found: str) -> None:
        self.found = list(found)

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, OmopstackError):
            self.add(*error.problems)
        return isinstance(error, OmopstackError)

    def add(self, *problems: str) -> None:
        self.found.extend(problem for problem in problems if problem not in self.found)

    def raise_any(self) -> None:
        if self.found:
            raise OmopstackError(*self.found)
