"""A second broker, with a listener for each way of logging in."""

import base64
import contextlib
import json
import subprocess
import time
from types import SimpleNamespace

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from harness.relay import LoginHandler, serving
from harness.services import LOOPBACK, ROOT, dead_address
from harness.waiting import wait_until

USER, PASSWORD = "publisher", "kafka-secret-7d1"
PROTOCOLS = {
    "PLAIN": "PLAINTEXT",
    "CONTROLLER": "PLAINTEXT",
    "TLS": "SSL",
    "MTLS": "SSL",
    "SCRAM": "SASL_SSL",
    "OAUTH": "SASL_SSL",
}
JAVA = ["java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx384m"]
JAVA += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{ROOT}/.cache/kafka/*"]
MODULES = "org.apache.kafka.common.security"


@contextlib.contextmanager
def secure_broker(directory, authority):
    """Gives its `process`, and its `addresses` by the names of PROTOCOLS."""
    with contextlib.ExitStack() as reserved:
        addresses = {name: reserved.enter_context(dead_address()) for name in PROTOCOLS}
        yield from _run_broker(directory, authority, addresses)


def _run_broker(directory, authority, addresses):
    own = {
        "listeners": ",".join(f"{name}://{address}" for name, address in addresses.items()),
        "listener.security.protocol.map": ",".join(map(":".join, PROTOCOLS.items())),
        "inter.broker.listener.name": "PLAIN",
        "controller.quorum.voters": f"1@{addresses['CONTROLLER']}",
        "log.dirs": directory / "data",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": authority.issue("broker"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority.certificate,
        "listener.name.mtls.ssl.client.auth": "required",
        "listener.name.scram.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.scram.scram-sha-512.sasl.jaas.config": (
            f"{MODULES}.scram.ScramLoginModule required;"
        ),
        # Kafka's default validator takes unsigned tokens.
        "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.sasl.jaas.config": (
            f"{MODULES}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";'
        ),
    }
    file, log = directory / "server.properties", directory / "log"
    shared = (ROOT / "ops/dev/kafka/server.properties").read_text()
    file.write_text(shared + "".join(f"{name}={value}\n" for name, value in own.items()))
    storage = ["kafka.tools.StorageTool", "format", "--config", file]
    storage += ["--cluster-id", "highwater-secure-AAAAA"]
    storage += ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"]
    subprocess.run(JAVA + storage, check=True)
    with log.open("w") as output:
        process = subprocess.Popen([*JAVA, "kafka.Kafka", file], stdout=output, stderr=output)
    client = {"bootstrap.servers": addresses["PLAIN"], "reconnect.backoff.max.ms": 200}
    admin = AdminClient(client | {"log_level": 2})

    def serves():
        assert process.poll() is None, log.read_text()
        with contextlib.suppress(KafkaException):
            return admin.list_topics(timeout=1).brokers

    try:
        wait_until(serves, "the second broker", 120)
        yield SimpleNamespace(process=process, addresses=addresses)
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def token_endpoint():
    """Gives the URL of an OAuth server for USER and PASSWORD, and the token that it hands out."""
    parts = [{"alg": "none"}, {"sub": USER, "exp": int(time.time()) + 3600}]
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts]
    token = "".join(f"{part.decode().rstrip('=')}." for part in parts)

    class Tokens(LoginHandler):
        def do_POST(self):
            self.body()
            if self.has_login(USER, PASSWORD):
                self.reply(200, json.dumps({"access_token": token}).encode())
            else:
                self.reply(401, b'{"error": "invalid_client"}')

    with serving(Tokens) as server:
        yield f"http://{LOOPBACK}:{server.port}/token", token
