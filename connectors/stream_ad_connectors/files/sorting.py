"""Records in time order, in bounded memory: dealt by time into piles on disk, then sorted pile by pile."""

import io
import tempfile
from collections.abc import Iterator

import polars as pl

from stream_ad.connector import CAUSE, ORIGIN, PLACE, RAW, Chunk
from stream_ad.decoding import Decoder
from stream_ad.decoding.decoder import event_name, field, record_text
from stream_ad.errors import StreamAdError
from stream_ad.settings import Settings
from stream_ad_connectors.files.survey import MILESTONE_ROWS, Survey
from stream_ad_connectors.files.text import CHUNK_ROWS

_PILE_CELLS = 2_000_000
_RANK = "__rank"


def in_time_order(chunks: Iterator[Chunk], survey: Survey, settings: Settings) -> Iterator[pl.DataFrame]:
    """Frames of decoded records. Until the first is ready, empty ones keep the caller responsive."""
    order, decoder = survey.order, Decoder(settings, survey.choice)
    newest_first = order.back > order.forward
    rows = min(CHUNK_ROWS, _PILE_CELLS // max(len(survey.choice.values), 1))
    step = max(rows // MILESTONE_ROWS, 1)
    milestones = pl.concat(order.milestones)
    bounds = _rank(milestones["time"], milestones["row"], newest_first).sort().gather_every(step, step)
    piles: list[list[tuple[int, int]]] = [[] for _ in range(len(bounds) + 1)]
    try:
        with tempfile.TemporaryFile() as spool:
            row = 0
            for chunk in chunks:
                if len(chunk.records):
                    records, times = _decoded(chunk, decoder)
                    numbers = pl.int_range(row, row + len(records), eager=True)
                    row += len(records)
                    rank = _rank(times, numbers, newest_first)
                    dealt = records.with_columns(rank, __pile=bounds.search_sorted(rank))
                    for (pile,), part in dealt.partition_by(
                        "__pile", as_dict=True, include_key=False
                    ).items():
                        data = part.write_ipc(None, compression="lz4").getvalue()
                        piles[pile].append((spool.tell(), spool.write(data)))
                yield pl.DataFrame()
            for pile in filter(None, piles):
                parts = []
                for offset, size in pile:
                    spool.seek(offset)
                    parts.append(pl.read_ipc(io.BytesIO(spool.read(size))))
                yield pl.concat(parts).sort(_RANK).drop(_RANK)
    except OSError as error:
        raise StreamAdError(
            f"cannot sort the input by time in {tempfile.gettempdir()}: {error.strerror}; "
            "set TMPDIR to a folder with room for it"
        ) from None


def _rank(times: pl.Series, rows: pl.Series, newest_first: bool) -> pl.Series:
    """Equal times keep the order in which they happened. Records with no time come first."""
    ticks = pl.lit(times.to_physical()).fill_null(-(2**63)).cast(pl.Int128)
    return pl.select((ticks * 2**62 + (-rows if newest_first else rows)).alias(_RANK)).to_series()


def _decoded(chunk: Chunk, decoder: Decoder) -> tuple[pl.DataFrame, pl.Series]:
    """Decoding comes first, since only the file's own order tells a repeated hour from its twin."""
    records, choice = chunk.records, decoder.choice
    assert choice
    assert choice.time
    events, causes = decoder.parse(records)
    bad = causes.is_not_null().arg_true()
    columns = {
        **{name: field(records, name).cast(pl.String) for name in choice.keys},
        **{name: events[event_name(name)] for name in choice.values},
        choice.time: events["time"].dt.replace_time_zone("UTC"),
        PLACE: records[PLACE],
        CAUSE: causes,
        RAW: causes.clone().scatter(bad, record_text(records[bad])),
    }
    origin = pl.when(pl.col(CAUSE).is_not_null()).then(pl.lit(chunk.origin))
    return pl.DataFrame(columns).with_columns(origin.alias(ORIGIN)), events["time"]
