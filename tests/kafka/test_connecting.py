import socket

import pytest
from stream_ad_connectors.kafka import address, cluster

from scripts.kafka_broker import PASSWORD, USER, free_ports
from stream_ad.errors import StreamAdError
from tests.kafka.helpers import keyed, make_events, run, wait_for

pytestmark = pytest.mark.kafka


@pytest.fixture
def topic(kafka, monkeypatch):
    monkeypatch.setenv(address.USERNAME, USER)
    monkeypatch.setenv(address.PASSWORD, PASSWORD)
    topic = kafka.new_topic()
    kafka.produce(topic, keyed(make_events(steps=2)))
    return topic


def url(broker, listener, topic, options):
    files = {"ca": broker.folder / "certificate.pem", "key": broker.folder / "key.pem"}
    return f"kafka://127.0.0.1:{broker.ports[listener]}/{topic}?until=end&{options.format(**files)}"


@pytest.mark.parametrize(
    ("listener", "options"),
    [
        ("SASL_SSL", "ca={ca}&sasl=plain"),
        ("SASL_SSL", "ca={ca}&sasl=scram-sha-256"),
        ("SASL_SSL", "ca={ca}&sasl=SCRAM-SHA-512"),
        ("SSL", "ca={ca}&certificate={ca}&private_key={key}"),
    ],
)
def test_secure_listeners(broker, kafka, topic, tmp_path, monkeypatch, listener, options):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    monkeypatch.delenv(address.PASSWORD)
    monkeypatch.setenv(f"{address.PASSWORD}_FILE", str(tmp_path / "password"))
    scores = kafka.new_topic()
    run(
        url(broker, listener, topic, options),
        to=url(broker, listener, scores, options),
        state=tmp_path / "state",
    )
    wait_for(lambda: len(kafka.consume(scores)) == 24)
    saved = [path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()]
    assert saved
    assert PASSWORD.encode() not in b"".join(saved)


@pytest.mark.parametrize(
    ("listener", "options", "message"),
    [
        ("SASL_SSL", "ca={ca}&sasl=plain", "refused the user name or password"),
        ("SASL_SSL", "ca={ca}&sasl=scram-sha-512", "refused the user name or password"),
        ("SASL_SSL", "sasl=plain", "certificate is not trusted"),
        ("SASL_SSL", "ca={ca}", "check the options tls, sasl"),
        ("SASL_SSL", "", "check the options tls, sasl"),
        ("SSL", "ca={ca}", "check the options tls, sasl"),
        ("PLAINTEXT", "tls=true", "check the options tls, sasl"),
        ("PLAINTEXT", "sasl=plain&tls=false", "does not offer this SASL mechanism"),
    ],
)
def test_a_refused_connection_says_why(broker, topic, monkeypatch, listener, options, message):
    monkeypatch.setenv(address.PASSWORD, "hunter2")
    with pytest.raises(StreamAdError, match=message) as caught:
        run(url(broker, listener, topic, options))
    assert "hunter2" not in str(caught.value)


def test_a_missing_topic_is_an_error_and_stays_missing(kafka):
    with pytest.raises(StreamAdError, match="no topic 'metircs'"):
        run(kafka.url("metircs"))
    assert "metircs" not in kafka.admin(lambda admin: admin.list_topics())


def test_one_broker_that_answers_is_enough(kafka, topic):
    assert run(f"kafka://127.0.0.1:{free_ports(1)[0]},{kafka.address}/{topic}?until=end").events == 24


def test_a_broker_that_never_answers(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(StreamAdError, match="no answer in"):
        run(f"kafka://127.0.0.1:{mute.getsockname()[1]}/metrics")


def test_the_command_reports_an_unreachable_broker_in_one_line(workers):
    worker = workers.start(f"kafka://127.0.0.1:{free_ports(1)[0]}/metrics")
    assert worker.wait() != 0
    [line] = worker.log.read_text().splitlines()
    assert "nothing listens there" in line
