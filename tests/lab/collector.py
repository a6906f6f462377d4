"""Stand-ins for the receivers of the exporter's sinks."""

import gzip
import json
import socket
import ssl
import threading
import time
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from .isolation import host
from .waiting import wait_until

Request = namedtuple("Request", "time path headers body status")
Answer = namedtuple("Answer", "status headers body", defaults=({}, b""))
HANG = Answer(None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def get(url):
    """The status and the text; the status is None if nothing listens."""
    try:
        with build_opener(ProxyHandler({})).open(url) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def scrape(port):
    """Each series of /metrics, by its name and labels as they are written."""
    url = f"http://127.0.0.1:{port}/metrics"
    text = wait_until(lambda: (answer := get(url))[0] == 200 and answer[1], "/metrics")
    lines = (line.rsplit(" ", 1) for line in text.split("\n") if line and line[0] != "#")
    return {series: float(value) for series, value in lines}


def certificate(directory, name):
    """A self-signed certificate for 127.0.0.1, and its key."""
    cert, key = directory / f"{name}.pem", directory / f"{name}.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1".split()
    options += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    host("openssl", *options, "-out", cert, "-keyout", key, capture_output=True)
    return cert, key


def tls_context(identity, client_ca=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*identity)
    if client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(client_ca)
    return context


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        collector = self.server.collector
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        request = Request(time.monotonic(), self.path, self.headers, body, None)
        answer = collector.script.pop(0) if collector.script else collector.judge(request)
        answer = Answer(answer) if isinstance(answer, int) else answer
        collector.requests.append(request._replace(status=answer.status))
        if answer is HANG:
            self.close_connection = True
            self.rfile.read()
            return
        self.send_response(answer.status)
        for name, value in {**answer.headers, "Content-Length": len(answer.body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *_):
        pass


class Collector:
    """
    Takes POSTs, once it is started. It answers from `script` while that lasts, and then as
    judge(request) says: a status, an Answer, or HANG.
    """

    def __init__(self, script=(), judge=lambda request: 200, tls=None):
        self.script = list(script)
        self.judge = judge
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._server.collector = self
        self._server.handle_error = lambda *_: None
        self._server.server_bind()
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.02])
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"

    def start(self):
        self._server.server_activate()
        self._thread.start()
        return self

    def close(self):
        if self._thread.is_alive():
            self._server.shutdown()
        self._server.socket.close()

    def accepted(self, path=None):
        return [r for r in self.requests if r.status == 200 and path in (None, r.path)]

    @property
    def records(self):
        """What it has accepted as a webhook."""
        return [record for request in self.accepted() for record in json.loads(request.body)]

    @property
    def seqs(self):
        return [record["seq"] for record in self.records]

    def wait_for(self, seq):
        wait_until(lambda: seq in self.seqs, f"record {seq} to arrive")
        return self
