"""What a `kafka://` URL says: brokers, topic and options."""

import re
import ssl
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import pydantic
from pydantic import BeforeValidator, Field

from stream_ad.errors import SettingsError
from stream_ad.settings import Period, parse_duration, redact
from stream_ad_connectors.credentials import secret

DEFAULT_PORT = 9092
USERNAME, PASSWORD = "STREAM_AD_KAFKA_USERNAME", "STREAM_AD_KAFKA_PASSWORD"
_NAME = r"[A-Za-z0-9._-]{1,249}"  # What Kafka allows of a topic.
_BROKER = re.compile(r"([\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?", re.ASCII)


def _start(text: str) -> str | int:
    """`earliest`, `latest`, or a time or an age as epoch milliseconds."""
    if text in ("earliest", "latest"):
        return text
    try:
        moment = datetime.fromisoformat(text) if "-" in text else datetime.now(UTC) - parse_duration(text)
        return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))
    except (ValueError, OverflowError):
        raise ValueError("give earliest, latest, an ISO time or an age such as 2h") from None


class Options(pydantic.BaseModel, frozen=True, extra="forbid", validate_default=True, defer_build=True):
    start: Annotated[str | int, BeforeValidator(_start)] = Field("earliest", alias="from")
    until: Literal["end"] | None = None
    group: str | None = Field(None, pattern=f"^{_NAME}$")
    session_timeout: Period = timedelta(seconds=10)
    message_key: bool = True
    repartition: bool | None = None
    registry: str | None = Field(None, pattern="^https?://[^@]+$")
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "snappy"  # The cheapest in aiokafka.
    tls: bool | None = None
    ca: pydantic.FilePath | None = None
    certificate: pydantic.FilePath | None = None
    private_key: pydantic.FilePath | None = None
    sasl: Annotated[Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], BeforeValidator(str.upper)] | None = (
        None
    )


class Address:
    """
    >>> address = Address("kafka://one,two:9093/metrics?from=latest")
    >>> address.brokers, address.topic, address.options.start
    (['one:9092', 'two:9093'], 'metrics', 'latest')
    """

    def __init__(self, url: str) -> None:
        self.name = redact(url)
        location, _, query = url.partition("://")[2].partition("?")
        if "@" in location:
            raise SettingsError(f"{self.name}: give credentials in {USERNAME} and {PASSWORD}, not in the URL")
        hosts, _, self.topic = location.removesuffix("/").partition("/")
        brokers = [_BROKER.fullmatch(host) for host in hosts.split(",")]
        self.brokers = [f"{b[1]}:{b[2] or DEFAULT_PORT}" for b in brokers if b and int(b[2] or 0) < 2**16]
        if len(self.brokers) < len(brokers) or not re.fullmatch(_NAME, self.topic):
            raise SettingsError(f"{self.name} is not of the form kafka://host:port/topic")

        # Not `parse_qsl`, which would turn the plus of a time zone into a space.
        pairs = (pair.partition("=") for pair in query.split("&") if pair)
        given = {name.replace("-", "_"): unquote(value) for name, _, value in pairs}
        try:
            self.options = Options(**given)  # type: ignore[arg-type]
        except pydantic.ValidationError as error:
            raise SettingsError(f"{self.name}: {_explain(error.errors()[0])}") from None
        except OSError as error:
            raise SettingsError(f"{self.name}: cannot read a file for TLS: {error.strerror}") from None

    def connection(self) -> dict[str, Any]:
        """Arguments for any aiokafka client. TLS is on wherever credentials are, unless turned off."""
        options = self.options
        tls = bool(options.ca or options.certificate or options.sasl) if options.tls is None else options.tls
        arguments: dict[str, Any] = {
            "client_id": "stream-ad",
            "security_protocol": ("SASL_" if options.sasl else "") + ("SSL" if tls else "PLAINTEXT"),
            "ssl_context": self._tls_context() if tls else None,
        }
        if options.sasl:
            username, password = secret(USERNAME), secret(PASSWORD)
            if not (username and password):
                raise SettingsError(f"{self.name}: sasl needs {USERNAME}, and {PASSWORD} or {PASSWORD}_FILE")
            arguments["sasl_mechanism"] = options.sasl
            arguments |= {"sasl_plain_username": username, "sasl_plain_password": password}
        return arguments

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.options.ca)
            if self.options.certificate:
                passphrase = secret("STREAM_AD_KAFKA_PASSPHRASE") or ""  # Without one, OpenSSL prompts.
                context.load_cert_chain(self.options.certificate, self.options.private_key, passphrase)
        except OSError as error:
            raise SettingsError(f"{self.name}: cannot load the PEM files for TLS: {error}") from None
        return context


def _explain(error: Any) -> str:
    """Never quotes the value, which might be a misplaced secret."""
    if not error["loc"]:
        return "an option's name is not UTF-8 text"
    name = error["loc"][0]
    if error["type"] == "extra_forbidden":
        known = ", ".join(field.alias or name for name, field in Options.model_fields.items())
        return f"there is no option {name!r}; the options are {known}"
    return f"option {name!r}: {error['msg'].removeprefix('Value error, ')}"
