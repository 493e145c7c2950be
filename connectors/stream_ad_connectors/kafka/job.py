"""What every worker of a group is given, and the names that they derive from it."""

from dataclasses import dataclass

import polars as pl

from stream_ad.pipeline import Output, Pipeline
from stream_ad_connectors.kafka.address import Address
from stream_ad_connectors.kafka.messages import Messages
from stream_ad_connectors.kafka.reader import Offsets
from stream_ad_connectors.kafka.sink import KafkaSink
from stream_ad_connectors.webhook import WebhookSink


@dataclass(frozen=True)
class Job:
    pipeline: Pipeline
    address: Address
    messages: Messages
    topics: dict[str, KafkaSink]
    """Like `webhooks`, by the name of the frame of an `Output` that goes there."""
    webhooks: dict[str, WebhookSink]
    start: Offsets
    """Where a new group begins."""
    end: Offsets
    """Where to stop. Empty for never."""

    @property
    def output(self) -> Address:
        return next(iter(self.topics.values())).address

    @property
    def group(self) -> str:
        return self.address.options.group or f"stream-ad-{self.address.topic}-to-{self.output.topic}"

    @property
    def repartition_topic(self) -> str:
        return f"{self.group}-repartition"

    def name(self, part: int | str) -> str:
        """Of a transactional producer and, for a partition, of its snapshots."""
        return f"{self.group}.{part}"

    def report(self, name: str = "", lag: int | None = None) -> None:
        """Give observers a sign of life. Without a lag, it also says that the named work has ended here."""
        nothing = pl.DataFrame()
        self.pipeline.publish(Output(name, nothing, nothing, nothing, lag=lag))
