import json
from dataclasses import dataclass
from http.client import HTTPConnection


@dataclass
class Reply:
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, self.json["error"]["code"]


class Gateway:
    """A running `python -m entomb.http`, and plain requests to it."""

    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().removeprefix("listening at ").strip()
        self.port = int(self.url.rpartition(":")[2])

    def send(self, line, body=None, token=None, **headers):
        """Gives the connection, with the response still to be read. `line` is like "GET /languages"."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        if token:
            headers["Authorization"] = f"Bearer {token}"
        connection.request(*line.split(), json.dumps(body) if isinstance(body, dict) else body, headers)
        return connection

    def __call__(self, *arguments, **options):
        connection = self.send(*arguments, **options)
        try:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()
