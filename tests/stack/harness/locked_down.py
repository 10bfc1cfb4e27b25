"""A broker with Kafka's authorizer."""

import contextlib
import socket
import subprocess

from confluent_kafka.admin import AdminClient

from harness.services import LOOPBACK, ROOT, dead_address
from harness.waiting import wait_until

PASSWORD = "broker-secret-7"
JAVA = ["java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]
JAVA += ["-Xmx256m", "-cp", f"{ROOT}/.cache/kafka/*"]
JAVA += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
# At this level the authorizer logs what it denies.
JAVA += ["-Dorg.slf4j.simpleLogger.log.kafka.authorizer.logger=info"]


class Broker:
    """`address` takes the SASL users `publisher` and `consumer`; `admin` is a super user."""

    def __init__(self, address, admin_address, log):
        self.address = address
        self.admin = AdminClient({"bootstrap.servers": admin_address, "log_level": 2})
        self._log = log

    def settings(self, user):
        properties = {
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": user,
            "sasl.password": PASSWORD,
        }
        return {"brokers": self.address, "partitions": 2, "properties": properties}

    def denials(self):
        return [line for line in self._log.read_text().splitlines() if "is Denied" in line]


@contextlib.contextmanager
def authorizing_broker(directory):
    with dead_address() as sasl, dead_address() as plain, dead_address() as controller:
        yield from _run_broker(directory, sasl, plain, controller)


def _run_broker(directory, sasl, plain, controller):
    file, log = directory / "server.properties", directory / "broker.log"
    file.write_text(
        (ROOT / "ops/dev/kafka/server.properties").read_text()
        + f"""
listeners=SASL://{sasl},PLAINTEXT://{plain},CONTROLLER://{controller}
listener.security.protocol.map=SASL:SASL_PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
controller.quorum.voters=1@{controller}
log.dirs={directory}/data
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
sasl.enabled.mechanisms=PLAIN
listener.name.sasl.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required \
user_publisher="{PASSWORD}" user_consumer="{PASSWORD}";
"""
    )
    formatting = ["kafka.tools.StorageTool", "format", "--config", file, "--cluster-id", "L" * 22]
    subprocess.run([*JAVA, *formatting], check=True, stdout=subprocess.DEVNULL)
    with log.open("w") as output:
        server = subprocess.Popen([*JAVA, "kafka.Kafka", file], stdout=output, stderr=output)

    def listening():
        assert server.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, int(sasl.split(":")[1]))) == 0

    try:
        wait_until(listening, "the second broker", 120)
        broker = Broker(sasl, plain, log)
        wait_until(lambda: broker.admin.list_topics(timeout=60).brokers, "its metadata")
        yield broker
    finally:
        server.kill()
        server.wait()
