"""Writing a corpus in this process if its input is small, and on Ray Data otherwise."""

from textnets.cluster.routing import PREPARING, runs_here
from textnets.corpus.inputs import in_memory, require_modest, size_up_to
from textnets.corpus.manifest import Corpus
from textnets.corpus.preparing import Preparation, corpus_here, write_corpus
from textnets.io.readers.examples import Reading


def make_corpus(readings: list[tuple[int, Reading]], job: Preparation) -> Corpus:
    """`readings` pairs each file with its published split."""
    files = [reading for _, reading in readings]
    require_modest(files)
    if runs_here(PREPARING, size_up_to(files, PREPARING.small_bytes), in_memory=in_memory(files)):
        return corpus_here(readings, job)

    from textnets.cluster.connection import connect
    from textnets.cluster.placement import require_shared
    from textnets.cluster.prepare import ParsedOnRay

    with connect():
        require_shared(job.out, "--out")
        for location in {reading.layout.source.location for reading in files}:
            require_shared(location, "An input")
        write_corpus(ParsedOnRay(readings, job), files, job)
    return Corpus.open(job.out)
