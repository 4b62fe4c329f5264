"""What a pipeline returns."""

from dataclasses import dataclass

from textnets.evaluation.linear_peer import PeerScores
from textnets.evaluation.results import Evaluation
from textnets.records import optional
from textnets.runs.forecast import Forecast
from textnets.runs.record import RunResult
from textnets.stages.prepare import CorpusSummary
from textnets.stages.probe import ProbeResult
from textnets.theming.results import ThemesResult


@dataclass(frozen=True, kw_only=True)
class PipelineResult:
    synthetic: bool | None = optional()
    corpus: CorpusSummary
    plan: Forecast
    budget_seconds: float
    spent_seconds: dict[str, float]  # by stage
    language_model_sweep: RunResult
    language_model: RunResult
    classifier_sweep: RunResult | None = optional()
    classifier: RunResult | None = optional()
    evaluation: Evaluation | None = optional()
    linear_svm: PeerScores | None = optional()
    probe: ProbeResult
    dictionary: RunResult
    atlas: ProbeResult
    themes: ThemesResult | None = optional()
    page: str
