"""A hub on loopback that answers /resolve/ URLs, with a second server for the large files."""

import hashlib
import threading
import time
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

Request = namedtuple("Request", "server method file token range")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        file = self.path.rsplit("/", 1)[1]
        token = self.headers["Authorization"]
        hub.requests.append(Request(self.server.role, self.command, file, token, self.headers["Range"]))
        if self.server.role == "storage":
            self.send_file(file, {})
        elif hub.status:
            self.answer(hub.status, {})
        else:
            self.resolve(hub, file)

    do_HEAD = do_GET

    def resolve(self, hub, file):
        name, _, rest = self.path[1:].partition("/resolve/")
        headers = {"X-Repo-Commit": hub.commit}
        if name == hub.old_name:
            return self.answer(307, {"Location": f"/{hub.name}/resolve/{rest}"})
        if name != hub.name or unquote(rest.split("/")[0]) not in (hub.revision, hub.commit):
            return self.answer(404, {})
        if file not in hub.files:
            return self.answer(404, headers | {"X-Error-Code": "EntryNotFound"})
        etag = f'"{hub.etag or hashlib.sha256(hub.files[file]).hexdigest()}"'
        if not file.endswith(".safetensors"):
            return self.send_file(file, headers | {"ETag": f"W/{etag}"})
        linked = {"X-Linked-ETag": etag, "X-Linked-Size": len(hub.files[file])}
        return self.answer(302, headers | linked | {"Location": f"{hub.storage_url}/{file}"})

    def send_file(self, file, headers):
        hub = self.server.hub
        body = hub.files[file]
        fault = hub.faults.pop(0) if self.server.role == "storage" and hub.faults else None
        if isinstance(fault, int):
            return self.answer(fault, {}, b"sorry")
        if fault == "long":
            body += b"more"
        status = 200
        if self.headers["Range"] and fault != "no ranges":
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            status, body = 206, body[start:]
        if fault == "slow":
            time.sleep(0.5)
        self.answer(status, headers, body, len(body) // 2 if fault in ("cut", "stall") else len(body))
        if fault == "stall":
            hub.closed.wait()

    def answer(self, status, headers, body=b"", sent=None):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def log_message(self, *_):
        pass


class MockHub:
    """`status` answers every request; `faults` spoil the next downloads of large files, one each."""

    name, old_name = "owner/model", "owner/renamed"

    def __init__(self, files):
        self.files, self.revision, self.commit = files, "main", "a" * 40
        self.status, self.etag, self.faults, self.requests = None, None, [], []
        self.closed, self.servers = threading.Event(), []
        self.url, self.storage_url = self.serve("hub", "127.0.0.1"), self.serve("storage", "localhost")

    def serve(self, role, host):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers.append(server)
        return f"http://{host}:{server.server_port}"

    def downloads(self, server=None):
        return [r for r in self.requests if r.method == "GET" and server in (None, r.server)]

    def close(self):
        self.closed.set()
        while self.servers:
            server = self.servers.pop()
            server.shutdown()
            server.server_close()
