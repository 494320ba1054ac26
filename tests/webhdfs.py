"""A read-only WebHDFS server on loopback, which fails the requests that a test chooses."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

ERRORS = {
    403: ("org.apache.hadoop.security.AccessControlException", "403 Forbidden"),
    404: ("java.io.FileNotFoundException", "No such file"),
    503: ("java.io.IOException", "503 Slow down"),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        name, query = unquote(url.path).removeprefix("/webhdfs/v1/"), dict(parse_qsl(url.query))
        path, operation = self.server.root / name, query["op"]
        if operation == "OPEN" and "redirected" not in query:
            self.answer(307, b"", Location=f"http://{self.headers['Host']}{self.path}&redirected=1")
        elif status := self.server.fault(operation, name) or (None if path.exists() else 404):
            kind, message = ERRORS[status]
            error = {"exception": kind.split(".")[-1], "javaClassName": kind, "message": message}
            self.answer(status, {"RemoteException": error})
        elif operation == "OPEN":
            self.answer(200, path.read_bytes()[int(query.get("offset", 0)) :])
        elif operation == "GETFILESTATUS":
            self.answer(200, {"FileStatus": status_of(path, "")})
        elif operation == "LISTSTATUS":
            inside = [(p, p.name) for p in path.iterdir()] if path.is_dir() else [(path, "")]
            self.answer(200, {"FileStatuses": {"FileStatus": [status_of(*p) for p in inside]}})
        else:  # Where the blocks are, under its new name or its old one.
            old = {"fileLength": 0, "isUnderConstruction": False, "isLastBlockComplete": True}
            old["locatedBlocks"] = []
            self.answer(200, {"BlockLocations": {"BlockLocation": []}, "LocatedBlocks": old})

    def answer(self, status, body, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        headers |= {"Content-Length": len(body)}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def status_of(path: Path, suffix):
    numbers = {"accessTime": 0, "modificationTime": 0, "blockSize": 1 << 27, "replication": 1}
    kind = "DIRECTORY" if path.is_dir() else "FILE"
    names = {"pathSuffix": suffix, "type": kind, "owner": "a", "group": "a", "permission": "755"}
    return {"length": path.stat().st_size, **numbers, **names}


@contextmanager
def serving(root):
    """Set `fault` to a function from an operation and a path to 403, 503 or None."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.fault = root, lambda operation, name: None
        server.uri = f"webhdfs://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
