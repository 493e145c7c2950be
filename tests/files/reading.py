"""Ways to read a source to its end in a test."""

from typing import NamedTuple

import polars as pl
from stream_ad_connectors.files import open_source

from stream_ad.decoding import Choice, Decoder
from stream_ad.settings import Settings


class Read(NamedTuple):
    events: pl.DataFrame
    rejects: pl.DataFrame
    choice: Choice


def decode(chunks, settings):
    decoder = Decoder(settings)
    events, rejects = zip(*map(decoder.decode, chunks), strict=True)
    decoder.finish()
    return Read(pl.concat(part for part in events if part is not None), pl.concat(rejects), decoder.choice)


def read(*paths, **given):
    settings = Settings(**given)
    return decode(open_source(list(map(str, paths)), settings).read(), settings)
