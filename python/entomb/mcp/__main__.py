import argparse
import asyncio
import signal
import sys

from .. import EntombError
from .._settings import Settings
from ._session import open_session
from ._tools import make_server


async def serve(settings: Settings) -> None:
    async with open_session(settings) as session:
        print(f"entomb.mcp: opened the sandbox {session.box.id}", file=sys.stderr)
        await make_server(session, settings).run_stdio_async()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m entomb.mcp", description="Serve one sandbox over MCP, on stdio.")
    parser.add_argument(
        "--config", metavar="FILE", help="an entomb.toml; without one, the sandbox has the host's /usr and no network"
    )
    config = parser.parse_args().config
    # The SDK's reading of stdin cannot be interrupted. The sandbox ends with this process, however that ends.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        asyncio.run(serve(Settings() if config is None else Settings.read(config)))
    except (EntombError, OSError, ValueError) as error:
        sys.exit(f"entomb.mcp: {error}")
