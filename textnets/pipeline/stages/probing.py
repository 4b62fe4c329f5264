"""What the stages that probe a model share."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from textnets.errors import UserError
from textnets.pipeline.runner import StageRun
from textnets.probing.concepts import Concept, sampler_for, targets_of
from textnets.probing.documents import from_corpus
from textnets.probing.rows import ProbeRows
from textnets.records import from_json
from textnets.stages import probe

logger = logging.getLogger(__name__)


def supported_concept(run: StageRun, concepts: Sequence[Concept]) -> list[Concept]:
    """Returns the first of the concepts that the corpus has enough examples for, if any."""
    for concept in concepts:
        sample = from_corpus(run.corpus, run.sizes["documents"], sampler_for([concept], 0))
        try:
            targets_of(concept, sample, ProbeRows.of_documents(sample))
        except UserError as reason:
            logger.info("Not probing %s. %s", concept.name, reason)
        else:
            return [concept]
    return []


def probed(run: StageRun, model: str, concepts: Sequence[Concept]) -> probe.ProbeResult:
    """Without concepts, the result is an atlas."""
    out, documents = run.folder, run.sizes["documents"]
    if stored := run.stored_report(run.source, probe.FINDINGS, probe.REPORT):
        logger.info("%s is already probed.", model)
        return replace(from_json(probe.ProbeResult, stored), report=str(out / probe.REPORT))
    with run.reporting(run.source):
        request = probe.ProbeRequest(model, [run.corpus.location], out, concepts, None, documents)
        return probe.probe(replace(request, overwrite=run.ledger))
