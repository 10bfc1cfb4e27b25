"""Loopback servers that stand in front of the stack's: with TLS, with a login, or to be cut."""

import base64
import contextlib
import http.client
import http.server
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit

from harness.services import LOOPBACK, setting


@contextlib.contextmanager
def serving(handler, tls=None):
    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True

        def finish_request(self, request, address):
            # Handshakes that fail, and connections that are dropped, are what the tests are for.
            with contextlib.suppress(OSError):
                stream = tls.wrap_socket(request, server_side=True) if tls else request
                with stream:
                    super().finish_request(stream, address)

    with Server((LOOPBACK, 0), handler) as server:
        server.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def oracle_relay(tls=None):
    """Gives a server with `port`, `service` and the `open` connections. While its `cut` is set, it
    drops them."""
    address, service = setting("ORACLE_CONNECT").split("/")
    host, port = address.split(":")
    cut, sent, connections = threading.Event(), bytearray(), set()

    class Relay(socketserver.BaseRequestHandler):
        def setup(self):
            connections.add(self)

        def finish(self):
            connections.remove(self)

        def handle(self):
            with socket.create_connection((host, int(port))) as database:
                other = {self.request: database, database: self.request}
                for end in other:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while not cut.is_set():
                    for end in select.select(list(other), [], [], 0.1)[0]:
                        # More than a TLS record, so that none waits unseen by `select`.
                        if not (data := end.recv(1 << 16)):
                            return
                        if end is self.request:
                            sent.extend(data)
                        other[end].sendall(data)

    with serving(Relay, tls) as server:
        server.service, server.cut, server.sent, server.open = service, cut, sent, connections
        yield server


class LoginHandler(http.server.BaseHTTPRequestHandler):
    def has_login(self, user, password):
        login = base64.b64encode(f"{user}:{password}".encode()).decode()
        return self.headers["Authorization"] == f"Basic {login}"

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"] or 0))

    def reply(self, code, body=b"{}"):
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def ask_the_registry(self, body):
        """Answers with what the stack's registry does."""
        connection = http.client.HTTPConnection(urlsplit(setting("SCHEMA_REGISTRY_URL")).netloc)
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        connection.request(self.command, self.path, body, headers)
        with connection.getresponse() as response:
            self.reply(response.status, response.read())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def registry_relay(tls, user, password):
    """Gives the URL of the stack's registry behind TLS and basic authentication."""
    registry = urlsplit(setting("SCHEMA_REGISTRY_URL"))

    class Relay(LoginHandler):
        def do_POST(self):
            body = self.body()
            if not self.has_login(user, password):
                return self.reply(401)
            return self.ask_the_registry(body)

        do_GET = do_POST

    with serving(Relay, tls) as server:
        yield f"https://{LOOPBACK}:{server.port}{registry.path}"


@contextlib.contextmanager
def busy_registry():
    """Gives the URL of the stack's registry, failing once as it does when registrations collide."""
    failures = [500]

    class Relay(LoginHandler):
        def do_POST(self):
            body = self.body()
            return self.reply(failures.pop()) if failures else self.ask_the_registry(body)

    with serving(Relay) as server:
        yield f"http://{LOOPBACK}:{server.port}{urlsplit(setting('SCHEMA_REGISTRY_URL')).path}"


@contextlib.contextmanager
def look_up_only_registry():
    """Gives the URL of the stack's registry for a user who may register nothing."""
    path = urlsplit(setting("SCHEMA_REGISTRY_URL")).path

    class Relay(LoginHandler):
        def do_GET(self):
            self.ask_the_registry(None)

        def do_POST(self):
            body = self.body()
            if self.path.rpartition("/")[0] == f"{path}/subjects":
                return self.ask_the_registry(body)
            return self.reply(403, b'{"error_code": 40301, "message": "denied"}')

    with serving(Relay) as server:
        yield f"http://{LOOPBACK}:{server.port}{path}"
