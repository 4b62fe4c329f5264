"""The actor between workers and their driver. Kept apart so that it starts without torch."""

from typing import Any


class ReportBuffer:
    def __init__(self) -> None:
        self.reports: list[tuple[Any, ...]] = []
        self.workers: int | None = None
        self.failure: Exception | None = None
        self.stopping = False

    def post(self, reports: list[tuple[Any, ...]], workers: int | None = None) -> bool:
        """Returns whether the workers should stop."""
        self.reports += reports
        self.workers = workers or self.workers
        return self.stopping

    def fail(self, failure: Exception) -> None:
        self.failure, self.stopping = self.failure or failure, True

    def stop(self) -> None:
        self.stopping = True

    def collect(self) -> tuple[list[tuple[Any, ...]], int | None, Exception | None]:
        reports, self.reports = self.reports, []
        return reports, self.workers, self.failure
