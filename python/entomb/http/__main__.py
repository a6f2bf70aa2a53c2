import argparse
import asyncio
import ipaddress
import resource
import signal
import socket
import sys
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

import uvicorn

from .. import EntombError, Supervisor
from ._app import make_app
from ._attempt import Workshop
from ._builds import Builds
from ._capacity import count_cores, supervisor_for_code
from ._connections import IDLE_SECONDS, BoundedProtocol, bound_stalls
from ._languages import DEFAULT_LANGUAGES, load_languages
from ._pacer import Pacer
from ._runner import Runner
from ._tokens import Tokens

_DRAIN_SECONDS = 30


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m entomb.http", description="Runs jobs for HTTP callers.")
    add = parser.add_argument
    add("--listen", required=True, metavar="HOST:PORT", help="without --tokens, only a loopback address")
    add("--socket", metavar="PATH", help="use the server there (default: a private supervisor)")
    add("--tokens", type=Path, metavar="FILE", help='TOML, with lines of PRINCIPAL = "TOKEN"')
    add("--languages", type=Path, default=DEFAULT_LANGUAGES, metavar="FILE", help="TOML: what /run_code offers")
    add("--tls-cert", metavar="FILE", help="serve HTTPS, with this certificate chain")
    add("--tls-key", metavar="FILE", help="its key, unless that is in the same file")
    add("-j", "--jobs", type=int, metavar="COUNT", help="of the private supervisor: jobs at once, with /run_code's")
    add("--state", metavar="DIR", help="of the private supervisor: where files and images are kept")
    arguments = parser.parse_args()
    if arguments.socket is not None and (arguments.jobs is not None or arguments.state):
        parser.error("--jobs and --state are the server's to set")
    if arguments.tls_key and not arguments.tls_cert:
        parser.error("--tls-key needs --tls-cert")
    return arguments


def listen_at(place: str, only_loopback: bool) -> socket.socket:
    host, _, port = place.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"--listen takes HOST:PORT, such as 127.0.0.1:8080, not {place!r}")
    family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
    if only_loopback and not ipaddress.ip_address(address[0]).is_loopback:
        raise ValueError(f"without --tokens anybody could run jobs, so it cannot listen at {host!r}")
    listener = socket.create_server(address, family=family)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    bound_stalls(listener)
    return listener


async def serve(arguments: argparse.Namespace) -> None:
    tokens = Tokens.load(arguments.tokens) if arguments.tokens else None
    languages = load_languages(arguments.languages)
    is_private = arguments.socket is None
    private = Supervisor(concurrency=arguments.jobs, state=arguments.state)
    failure: EntombError | None = None
    # Each caller holds a file descriptor, and one principal alone may have as many callers as the usual soft limit.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def on_lost(error: EntombError) -> None:
        nonlocal failure
        if is_private:  # A server may come back.
            failure, server.should_exit = error, True

    with listen_at(arguments.listen, only_loopback=tokens is None) as listener:
        async with AsyncExitStack() as stack:
            supervisor = await stack.enter_async_context(
                private if is_private else Supervisor.connect(arguments.socket)
            )
            for_code = supervisor
            if is_private and arguments.jobs is None:
                for_code = await stack.enter_async_context(supervisor_for_code(arguments.state, languages))
            builds = await stack.enter_async_context(aclosing(Builds(for_code)))
            workshop = Workshop(languages, Runner(for_code, Pacer(count_cores())), builds)
            config = uvicorn.Config(
                make_app(supervisor, workshop, tokens, on_lost),
                http=BoundedProtocol,
                ssl_certfile=arguments.tls_cert,
                ssl_keyfile=arguments.tls_key,
                timeout_graceful_shutdown=_DRAIN_SECONDS,
                timeout_keep_alive=IDLE_SECONDS,
                lifespan="off",
                ws="none",
                proxy_headers=False,
                log_level="warning",
            )
            config.load()
            server = uvicorn.Server(config)
            # uvicorn stops at these, and then raises them again. That must not skip the cleaning up.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, server.handle_exit)
            host, port = arguments.listen.rpartition(":")[0], listener.getsockname()[1]
            print(f"listening at {'https' if arguments.tls_cert else 'http'}://{host}:{port}", flush=True)
            await server.serve([listener])
    if failure:
        raise failure


if __name__ == "__main__":
    try:
        asyncio.run(serve(parse_arguments()))
    except (EntombError, OSError, ValueError) as error:
        sys.exit(f"entomb.http: {error}")
