"""Local files and the standard streams: CSV, TSV, JSON Lines and Parquet, with or without gzip."""

from stream_ad_connectors.files.sinks import open_sink
from stream_ad_connectors.files.source import open_source

__all__ = ["open_sink", "open_source"]
