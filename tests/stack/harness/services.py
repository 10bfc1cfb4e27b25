"""Where the services are, and control over the local ones."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

from harness.waiting import wait_until

ROOT = Path(__file__).resolve().parents[3]
LOOPBACK = "127.0.0.1"


def setting(name):
    assert name in os.environ, f'{name} is not set: use `make test`, or eval "$(ops/dev/stack env)"'
    return os.environ[name]


@contextlib.contextmanager
def stopped(service):
    """Stop a service of the local stack. The test must carry the `exclusive` marker."""
    stack = ROOT / "ops/dev/stack"
    subprocess.run([stack, "stop", service], check=True)
    try:
        yield
    finally:
        subprocess.run([stack, "start", service], check=True)


@contextlib.contextmanager
def dead_address(*, accepts=False):
    """A reserved loopback port that refuses connections, or accepts them and never answers."""
    with socket.socket() as reserved:
        # A server that is given the address can then take it, and nothing else can meanwhile.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind((LOOPBACK, 0))
        if accepts:
            reserved.listen()
        yield f"{LOOPBACK}:{reserved.getsockname()[1]}"


@contextlib.contextmanager
def second_standin(log, *options):
    """Serve the stack's tables from another stand-in, and give its connect string.

    Its start replaces functions that the first one is using, so the test must be `exclusive`.
    """
    with dead_address() as address:
        port = address.split(":")[1]
    command = [sys.executable, "-u", "-m", "standin", "--port", port, *options]
    command += ["--postgres", setting("POSTGRES_URL")]
    command += ["--user", setting("ORACLE_USER"), "--password", setting("ORACLE_PASSWORD")]
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=ROOT / "ops/dev", stdout=output, stderr=output)

    def listening():
        assert server.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, int(port))) == 0

    try:
        wait_until(listening, "the second stand-in")
        yield f"{address}/FREEPDB1"
    finally:
        server.kill()
        server.wait()
