"""The outcome of each check, in the order they were made."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from textnets.errors import redact


@dataclass(frozen=True)
class Check:
    check: str
    ok: bool
    detail: str


@dataclass
class Checklist:
    checks: list[Check] = field(default_factory=list)

    def note(self, name: str, detail: object, ok: bool = True) -> None:
        """An exception as the detail is a failure."""
        ok = ok and not isinstance(detail, Exception)
        self.checks.append(Check(name, ok, redact(str(detail))))

    @contextmanager
    def noting_failure(self, name: str, *errors: type[Exception]) -> Iterator[None]:
        try:
            yield
        except errors as error:
            self.note(name, error)
