import random
import time

import pytest
from stream_ad_connectors.kafka.address import PASSWORD, USERNAME, Address
from stream_ad_connectors.kafka.placement import PARTITIONERS

from stream_ad.errors import SettingsError


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("kafka://host:9092", "not of the form"),
        ("kafka:///topic", "not of the form"),
        ("kafka://host:99999/topic", "not of the form"),
        ("kafka://host/two words", "not of the form"),
        ("kafka://ann:hunter2@host/topic", PASSWORD),
        ("kafka://host/topic?password=hunter2", "no option 'password'"),
        ("kafka://host/topic?from=hunter2", "earliest, latest"),
        ("kafka://host/topic?sasl=hunter2", "SCRAM-SHA-512"),
        ("kafka://host/topic?ca=/no/such/file", "'ca'"),
        ("kafka://host/topic?registry=http://ann:hunter2@host", "'registry'"),
        ("kafka://host/topic?sasl=plain", USERNAME),
        ("kafka://host/topic?a\udcff=1", "not UTF-8"),
        pytest.param("kafka://host/topic?ca=" + 5000 * "a", "TLS|'ca'", id="long path"),
    ],
)
def test_a_bad_url_names_its_fault_and_no_secret(url, message):
    with pytest.raises(SettingsError, match=message) as caught:
        Address(url).connection()
    assert "hunter2" not in str(caught.value)


def test_the_start_can_be_a_time_or_an_age():
    def start(text):
        return Address(f"kafka://host/topic?from={text}").options.start

    assert start("1970-01-02") == start("1970-01-02T01:00+01:00") == 86_400_000
    assert start("2h") == pytest.approx(1000 * (time.time() - 7200), abs=60_000)


def test_credentials_travel_over_tls_unless_that_is_turned_off(monkeypatch):
    monkeypatch.setenv(USERNAME, "ann")
    monkeypatch.setenv(PASSWORD, "hunter2")
    protocols = {
        "": "PLAINTEXT",
        "tls=true": "SSL",
        "sasl=plain": "SASL_SSL",
        "sasl=plain&tls=false": "SASL_PLAINTEXT",
    }
    for options, protocol in protocols.items():
        assert Address(f"kafka://[::1]/topic?{options}").connection()["security_protocol"] == protocol


def test_any_text_parses_or_is_refused_clearly():
    pieces = [
        *"/:,?&=@%[]-.9é\0 ",
        "host",
        "from=",
        "group=",
        "session_timeout=",
        "ca=",
        "999999999w",
        "%00",
        "0001-01-01",
    ]
    generator, parsed = random.Random(0), 0
    for _ in range(5000):
        text = "".join(generator.choices(pieces, k=generator.randrange(5)))
        try:
            parsed += bool(Address("kafka://" + generator.choice(["", "host/", "host/topic?"]) + text))
        except SettingsError:
            continue
    assert parsed


def test_the_hashes_match_their_published_check_values():
    assert PARTITIONERS["librdkafka"](b"123456789") == 0xCBF43926
    assert PARTITIONERS["sarama"](b"foobar") == 2**32 - 0xBF9CF968
