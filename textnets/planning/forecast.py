"""What a command will do and how long it should take, as `--dry-run` prints it."""

from dataclasses import dataclass, field, replace

from rich.filesize import decimal

from textnets.io.durations import spoken

SENTIMENT_UNIT_BYTES = 2_500_000_000  # after which Puri et al. 2018's best unit is 75% accurate


@dataclass(frozen=True)
class StageForecast:
    name: str
    seconds: float
    trials: int = 0
    bytes: int = 0  # of text that it reads
    share_of_corpus: float = 0  # those bytes, over the training split's
    gpu_hours: float = 0
    storage_bytes: int = 0
    note: str = ""

    def lasting(self, seconds: float) -> "StageForecast":
        """Returns the forecast for the same stage at the same speed, in another length of time."""
        factor = seconds / self.seconds if self.seconds else 1
        return replace(
            self,
            seconds=seconds,
            bytes=round(self.bytes * factor),
            share_of_corpus=self.share_of_corpus * factor,
            gpu_hours=self.gpu_hours * factor,
        )


@dataclass(frozen=True)
class Forecast:
    seconds: float
    budget_seconds: float | None
    workers: str
    stages: list[StageForecast]
    warnings: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        rows = [("stage", "trials", "reads", "of the corpus", "time", "GPU-hours", "storage", "")]
        rows += [
            (
                stage.name,
                str(stage.trials or ""),
                decimal(stage.bytes) if stage.bytes else "",
                f"{100 * stage.share_of_corpus:.3g}%" if stage.share_of_corpus else "",
                spoken(stage.seconds),
                f"{stage.gpu_hours:.2f}",
                decimal(stage.storage_bytes) if stage.storage_bytes else "",
                stage.note,
            )
            for stage in self.stages
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        budget = f", of a budget of {spoken(self.budget_seconds)}" if self.budget_seconds else ""
        total = f"In all about {spoken(self.seconds)}{budget}, on {self.workers}."
        return [*table, total, *self.warnings]


def sentiment_warnings(bytes_read: float) -> list[str]:
    if bytes_read > SENTIMENT_UNIT_BYTES / 2:
        return []
    return [
        "This is far too little for a single sentiment unit. The language model will read "
        f"{decimal(round(bytes_read))}, and that needs {decimal(SENTIMENT_UNIT_BYTES)} or more."
    ]
