import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from textnets.corpus.framing import frame
from textnets.corpus.shards import SCHEMA, write_shard
from textnets.io.storage import Location

PIECES = st.sampled_from(["a", "é", " ", "\n", "\r", "\r\n", "&amp;", "&nbsp;", "&#10;", "&"])
TEXTS = st.lists(PIECES, max_size=6).map(lambda pieces: "".join(pieces).strip())


@given(st.lists(TEXTS, min_size=1, max_size=4))
def test_a_shard_knows_how_many_bytes_the_model_will_read(tmp_path_factory, texts):
    table = pa.Table.from_pylist([{"text": text} for text in texts], SCHEMA)
    shard = write_shard(Location.of(tmp_path_factory.getbasetemp() / "shards"), "train", 0, table)
    assert shard.bytes == sum(len(frame(text)) for text in texts)
