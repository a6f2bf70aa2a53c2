"""The whole outside world of a network test, inside a network namespace that has only a loopback.

Serves the current folder's `www` over HTTP and HTTPS, with git's smart protocol beneath /git, /private and /v0, an
echo on port 7, and DNS. Large blobs of the image `flaky` meet each of FAULTS once. Requests are logged to
`requests.log`. It prints "ready", and ends with its standard input.

With the argument `far`, it also serves the web and the echo as another host would, from a second namespace, and plays
a company's proxy on port 8118 and a slow reader on 9000. Port 9100 hangs.
"""

import base64
import contextlib
import ctypes
import http.server
import ipaddress
import itertools
import os
import select
import socket
import socketserver
import ssl
import struct
import subprocess
import sys
import threading
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLONE_NEWNET = 0x40000000
PUBLIC, PUBLIC_V6, PRIVATE = "203.0.113.7", "2001:db8::7", "10.9.8.7"
FAR, FAR_V6 = "198.51.100.9", "2001:db8:1::9"
SECRET = "s3cr3t:with $odd `bytes`"
ZONE = {
    "far.example.org": [FAR],
    "farsix.example.org": [FAR_V6],
    "own-and-far.example.org": [PUBLIC, FAR],
    "loopback.example.org": ["127.0.0.1"],
    "link-local.example.org": ["169.254.7.7"],
    "six.example.org": [PUBLIC_V6],
    "mixed.example.org": [PRIVATE, PUBLIC],
    "mapped.example.org": ["::ffff:" + PRIVATE],
    "spare.example.org": ["203.0.113.8", PUBLIC],
}
REBINDING = itertools.cycle([PUBLIC, PRIVATE])
FAULTS = ["answered 503", "cut short"]


def log(line: str) -> None:
    with open("requests.log", "a") as file:
        print(line, file=file)


class Names(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        query, server = self.request
        end, labels = 12, []
        while query[end]:
            labels.append(query[end + 1 : end + 1 + query[end]].decode().lower())
            end += 1 + query[end]
        name, kind = ".".join(labels), query[end + 2]
        log(f"dns {name}")
        if name == "silent.example.org":
            return
        known = name.endswith("example.org") and name != "missing.example.org"
        usual = [PRIVATE if name.startswith("private") else PUBLIC]
        texts = [next(REBINDING)] if name == "rebinding.example.org" and kind == 1 else ZONE.get(name, usual)
        addresses = [ipaddress.ip_address(text).packed for text in texts if known and (":" in text) == (kind == 28)]
        answer = query[:2] + struct.pack("!5H", 0x8180 if known else 0x8183, 1, len(addresses), 0, 0)
        records = (struct.pack("!3HIH", 0xC00C, kind, 1, 0, len(address)) + address for address in addresses)
        server.sendto(answer + query[12 : end + 5] + b"".join(records), self.client_address)


class Echo(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        with contextlib.suppress(OSError):
            while piece := self.request.recv(65536):
                self.request.sendall(piece)
            self.request.sendall(b"end")
        log("echo closed")


class SlowSink(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        count = 0
        while piece := self.request.recv(65536):
            count += len(piece)
            time.sleep(0.002)
        log(f"sink took {count}")


class Upstream(socketserver.StreamRequestHandler):
    """Wants a credential, and alone knows the name outside.test."""

    def handle(self) -> None:
        head = b"".join(itertools.takewhile(bytes.strip, self.rfile)).decode()
        method, target, _ = head.split(maxsplit=2)
        log(f"upstream {method} {target}")
        if base64.b64encode(f"farm:{SECRET}".encode()).decode() not in head or target.startswith("banned"):
            self.wfile.write(f"HTTP/1.1 407 {head.split()[-1]}\r\n\r\n{head}".encode())
            return
        host, _, port = target.rpartition(":")
        with socket.create_connection((FAR if host[0].isalpha() else host.strip("[]"), int(port))) as server:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {server: self.request, self.request: server}
            while piece := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(piece)


class Web(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_: object) -> None:
        pass

    def translate_path(self, path: str) -> str:
        return "www" + urllib.parse.unquote(path) + ("index.html" if path.endswith("/") else "")

    def reply(self, status: int, body: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), "Connection": "keep-alive", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def git(self, body: bytes) -> None:
        area, _, rest = self.path[1:].partition("/")
        path, _, query = rest.partition("?")
        given = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
        if area == "private" and given.partition(":")[2] not in (SECRET, "token"):
            return self.reply(401, b"", {"WWW-Authenticate": 'Basic realm="git"'})
        if path.startswith("tattler"):
            line = f"ERR you sent {given} as {self.headers['Authorization']}".encode()
            kind = {"Content-Type": "application/x-git-upload-pack-advertisement"}
            return self.reply(200, b"%04x%s" % (len(line) + 4, line), kind)
        for process in os.listdir("/proc") if given else []:
            with contextlib.suppress(OSError), open(f"/proc/{process}/cmdline", "rb") as arguments:
                if SECRET.encode() in arguments.read():
                    log("secret on a command line")
        variables = {
            "GIT_PROJECT_ROOT": os.path.abspath("www"),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_CONFIG_GLOBAL": os.path.abspath(".gitconfig"),
            "GIT_PROTOCOL": "" if area == "v0" else self.headers.get("Git-Protocol", ""),
            "PATH_INFO": "/" + path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        headers.pop("Content-Length", None)
        return self.reply(int(headers.pop("Status", "200")[:3]), content, headers)

    def fail_once(self) -> None:
        log(fault := FAULTS.pop(0))
        if fault == "answered 503":
            return self.reply(503, b"")
        content = Path("www" + self.path).read_bytes()
        headers = {"Content-Length": str(len(content)), "Connection": "close"}
        return self.reply(200, content[: len(content) // 2], headers)

    def do_GET(self) -> None:
        reached = self.connection.getsockname()[0].removeprefix("::ffff:")
        log(f"{reached} {self.command} {self.headers['Host']}{self.path}")
        if self.path == "/refuse":
            self.reply(413, b"")
            os.close(self.connection.detach())  # With the body unread, this is a reset.
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.startswith(("/git/", "/private/", "/v0/")):
            self.git(body)
        elif self.path.startswith("/moved/"):
            self.reply(302, b"", {"Location": "https://other.example.org/git/" + self.path[7:]})
        elif FAULTS and self.path.startswith("/v2/flaky/blobs/") and os.path.getsize("www" + self.path) > 100_000:
            self.fail_once()
        elif self.path.startswith("/v2/flaky/manifests/"):
            kind = {"Content-Type": "application/vnd.oci.image.manifest.v1+json"}
            self.reply(200, Path("www" + self.path).read_bytes(), kind)
        elif self.path == "/where":
            self.reply(200, f"{reached}\n".encode())
        elif self.path == "/mirror":
            self.reply(200, str(self.headers).encode() + body)
        else:
            super().do_GET()

    def do_POST(self) -> None:
        self.do_GET()


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True
    request_queue_size = 128

    def handle_error(self, *_: object) -> None:
        pass  # Clients are cut off on purpose.


def configure(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def make_far_servers() -> list[Server]:
    """A socket stays in the namespace that its thread was in when it was made."""

    def in_new_namespace() -> list[Server]:
        if ctypes.CDLL(None).unshare(CLONE_NEWNET) != 0:
            raise OSError("cannot make a network namespace")
        configure(f"link add far type veth peer near netns {os.getpid()}", "link set far up")
        configure(f"address add {FAR}/24 dev far", f"address add {FAR_V6}/64 dev far nodad")
        return [Server(("::", 80), Web), Server(("::", 7), Echo)]

    with ThreadPoolExecutor(1) as thread:
        servers = thread.submit(in_new_namespace).result()
    configure("link set near up", "address add 198.51.100.1/24 dev near", "address add 2001:db8:1::1/64 dev near nodad")
    return [*servers, Server(("::", 8118), Upstream), Server(("::", 9000), SlowSink)]


def main() -> None:
    configure("link set lo up", *(f"address add {one} dev lo" for one in (PUBLIC, PUBLIC_V6 + " nodad", PRIVATE)))
    make_certificate = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem
        -out certificate.pem -subj /CN=example.org -addext subjectAltName=DNS:example.org,DNS:*.example.org"""
    subprocess.run(make_certificate.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate.pem", "key.pem")
    secure = Server(("::", 443), Web)
    secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    hanging = socket.create_server(("", 9100))  # It never accepts.
    log("ready")
    servers = [secure, Server(("::", 80), Web), Server(("::", 7), Echo), socketserver.UDPServer(("", 53), Names)]
    for server in servers + (make_far_servers() if "far" in sys.argv else []):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    with hanging:
        sys.stdin.read()


if __name__ == "__main__":
    main()
