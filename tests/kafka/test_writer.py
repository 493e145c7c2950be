import pytest
from aiokafka import TopicPartition
from stream_ad_connectors.kafka.address import Address
from stream_ad_connectors.kafka.cluster import Cluster, Fenced, KafkaTrouble
from stream_ad_connectors.kafka.writer import Parcel, Writer

from stream_ad.errors import StreamAdError
from tests.kafka.helpers import wait_for

pytestmark = pytest.mark.kafka


def parcel(topic, value):
    return Parcel(TopicPartition(topic, 0), [None], [value])


def test_a_fenced_writer_says_so_at_every_call(kafka):
    topic = kafka.new_topic()
    with Cluster(Address(kafka.url(topic))) as cluster:
        zombie, heir = (cluster.run(Writer.start(cluster, topic)) for _ in range(2))
        for _ in range(2):
            with pytest.raises(Fenced):
                cluster.run(zombie.commit([parcel(topic, b"zombie")]))
        cluster.run(heir.commit([parcel(topic, b"heir")]))
    wait_for(lambda: kafka.consume(topic))
    assert [message.value for message in kafka.consume(topic)] == [b"heir"]


def test_one_refused_batch_fails_the_whole_transaction(kafka):
    roomy, tight = kafka.new_topic(), kafka.new_topic(**{"max.message.bytes": "1000"})
    with Cluster(Address(kafka.url(roomy))) as cluster:
        writer = cluster.run(Writer.start(cluster, roomy))
        with pytest.raises(StreamAdError, match="MessageSizeTooLarge") as caught:
            cluster.run(writer.commit([parcel(roomy, b"half"), parcel(tight, bytes(2000))]))
        cluster.run(cluster.run(Writer.start(cluster, roomy)).commit([parcel(roomy, b"whole")]))
    assert not isinstance(caught.value, KafkaTrouble)
    wait_for(lambda: kafka.consume(roomy))
    assert [message.value for message in kafka.consume(roomy)] == [b"whole"]
