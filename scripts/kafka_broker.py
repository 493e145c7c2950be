"""Run a throwaway Apache Kafka broker on loopback, until Ctrl-C. Needs Java 17 and Maven.

python scripts/kafka_broker.py [PORT]
"""

import contextlib
import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import platformdirs

POM = Path(__file__).with_name("kafka-broker.pom.xml")
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
CLUSTER_ID = "c3RyZWFtLWFkLWxvY2FsIQ"  # Any 16 bytes in base64.
USER, PASSWORD = "tester", "only-for-tests"
START_SECONDS = 180
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")

SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{ports[CONTROLLER]}
controller.listener.names=CONTROLLER
listeners={listeners}
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
log.dirs={folder}/data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=2
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.dedupe.buffer.size=4000000
log.retention.ms=-1
"""
SECURE_SETTINGS = """
ssl.keystore.type=PEM
ssl.keystore.location={folder}/identity.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/certificate.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required {account};
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={modules}.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;
"""


def missing_programs(secure: bool = False) -> list[str]:
    return [name for name in ["java", "mvn", *["openssl"] * secure] if not shutil.which(name)]


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def fetch_jars() -> Path:
    """The folder of the broker's jars, which Maven fills the first time."""
    cache = platformdirs.user_cache_path("stream-ad", ensure_exists=True)
    jars = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not jars.exists():
        with tempfile.TemporaryDirectory(dir=cache) as partial:
            _run("mvn", "-q", "-B", "-f", POM, COPY_JARS, f"-DoutputDirectory={partial}/jars")
            with contextlib.suppress(OSError):  # Another process was quicker.
                Path(partial, "jars").rename(jars)
    return jars


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-3000:]}")


class Broker:
    """One node in KRaft mode, whose data lasts as long as the `with` block.

    `secure` adds two listeners: `SASL_SSL` for `USER`, and `SSL`, which demands a client certificate.
    One self-signed certificate serves as the broker's, the client's and the authority.
    """

    def __init__(self, port: int | None = None, secure: bool = False, jvm: tuple[str, ...] = QUICK_START):
        names = ["PLAINTEXT", "CONTROLLER", *["SASL_SSL", "SSL"] * secure]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        if port:
            self.ports["PLAINTEXT"] = port
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self._secure = secure
        self._java = ["java", "-Xmx512m", *jvm, "-cp", f"{fetch_jars()}/*"]

    def __enter__(self) -> "Broker":
        with contextlib.ExitStack() as cleanup:
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kafka-")))
            self._format()
            self.start()
            cleanup.callback(self.kill)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self) -> None:
        log = self.folder / "broker.log"
        with log.open("w") as output:
            command = [*self._java, "kafka.Kafka", str(self.folder / "server.properties")]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + START_SECONDS
        while "Kafka Server started" not in (text := log.read_text()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the broker did not start:\n{text[-3000:]}")
            time.sleep(0.1)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _format(self) -> None:
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())
        settings = SETTINGS.format(ports=self.ports, listeners=listeners, folder=self.folder)
        accounts = []
        if self._secure:
            self._make_certificate()
            settings += SECURE_SETTINGS.format(
                folder=self.folder,
                modules="org.apache.kafka.common.security",
                account=f'user_{USER}="{PASSWORD}"',
            )
            accounts = [f"--add-scram=SCRAM-SHA-{n}=[name={USER},password={PASSWORD}]" for n in (256, 512)]
        path = self.folder / "server.properties"
        path.write_text(settings)
        _run(*self._java, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", path, *accounts)

    def _make_certificate(self) -> None:
        key, certificate = self.folder / "key.pem", self.folder / "certificate.pem"
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
        _run("openssl", *request.split(), "-keyout", key, "-out", certificate)
        (self.folder / "identity.pem").write_text(key.read_text() + certificate.read_text())


if __name__ == "__main__":
    if missing := missing_programs():
        sys.exit(f"install {' and '.join(missing)} first")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Broker(int(sys.argv[1]) if sys.argv[1:] else 9092) as broker:
        print(
            f"Kafka is ready at kafka://{broker.address}. Ctrl-C stops it and deletes its data.", flush=True
        )
        signal.pause()
