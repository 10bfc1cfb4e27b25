"""A topic as Kafka Connect reads it, through Confluent's Avro converter."""

import json
import subprocess
from decimal import Decimal
from pathlib import Path

from harness import kafka
from harness.services import ROOT, setting


def read_with_connect(topic):
    kafka.messages(topic)  # Waits for the last commit's markers.
    command = ["java", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8"]
    command += ["-cp", ROOT / ".cache/connect/*", Path(__file__).with_name("ConnectReader.java")]
    command += [setting("KAFKA_BROKERS"), setting("SCHEMA_REGISTRY_URL"), topic]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout
    return [json.loads(line, parse_float=Decimal) for line in output.splitlines()]
