"""The actor between workers and their driver. Kept apart so that it starts without torch.

It is a plain actor, so no version of Ray is assumed. `ray.train.report` held two workers up for
0.46 s a call on busy cores, and a call to this actor for 0.04 s.
"""


class ReportBuffer:
    """Its reports are pickled, because reading one would import torch."""

    def __init__(self) -> None:
        self.reports: list[bytes] = []
        self.failure: Exception | None = None
        self.stopping = False

    def post(self, reports: list[bytes]) -> bool:
        """Returns whether the workers should stop."""
        self.reports += reports
        return self.stopping

    def fail(self, failure: Exception) -> None:
        self.failure, self.stopping = self.failure or failure, True

    def stop(self) -> None:
        self.stopping = True

    def collect(self) -> tuple[list[bytes], Exception | None]:
        reports, self.reports = self.reports, []
        return reports, self.failure
