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
            self.send_file(hub.stored[self.path.split("/")[1]], {})
        elif hub.refusals:
            self.answer(*hub.refusals.pop(0))
        elif hub.status:
            self.answer(hub.status, {"Retry-After": 86400})
        else:
            self.resolve(hub)

    do_HEAD = do_GET

    def resolve(self, hub):
        name, _, rest = self.path[1:].partition("/resolve/")
        if name == hub.old_name:
            return self.answer(307, {"Location": f"/{hub.name}/resolve/{rest}"})
        found = hub.find(name, unquote(rest.split("/")[0]))
        if not found:
            return self.answer(404, {})
        commit, files = found
        file = rest.partition("/")[2]  # with its folder
        headers = {"X-Repo-Commit": commit}
        if file not in files:
            return self.answer(404, headers | {"X-Error-Code": "EntryNotFound"})
        body = files[file]
        if not file.endswith(".safetensors"):
            etag = hub.etag or hashlib.sha1(b"blob %d\0%s" % (len(body), body)).hexdigest()
            return self.send_file(hub.served.get(file, body), headers | {"ETag": f'W/"{etag}"'})
        digest = hashlib.sha256(body).hexdigest()
        hub.stored[digest] = hub.served.get(file, body)
        linked = {"X-Linked-ETag": f'"{hub.etag or digest}"', "X-Linked-Size": len(body)}
        return self.answer(302, headers | linked | {"Location": f"{hub.storage_url}/{digest}/{file}"})

    def send_file(self, body, headers):
        hub = self.server.hub
        fault = hub.faults.pop(0) if self.server.role == "storage" and hub.faults else None
        if isinstance(fault, int):
            return self.answer(fault, {}, b"sorry")
        if isinstance(fault, tuple):
            return self.answer(*fault)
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
    """Ways to fail:

    `status` answers every request, and asks for a day's patience. `refusals`, each a status and headers,
    answer the next requests. `faults` spoil the next downloads of large files. `served` has bytes to send
    in a file's place, under its true hash.
    """

    name, old_name = "owner/model", "owner/renamed"

    def __init__(self, files):
        self.files, self.revision, self.commit = files, "main", "a" * 40
        self.status, self.etag, self.faults, self.requests = None, None, [], []
        self.refusals, self.served, self.stored = [], {}, {}
        self.others = {}  # by name and revision: a commit and its files
        self.closed, self.servers = threading.Event(), []
        self.url, self.storage_url = self.serve("hub", "127.0.0.1"), self.serve("storage", "localhost")

    def find(self, name, revision):
        if name == self.name and revision in (self.revision, self.commit):
            return self.commit, self.files
        return self.others.get((name, revision))

    def publish(self, name, commit, files):
        """Moves another model's main branch. Its earlier commits stay."""
        self.others[name, "main"] = self.others[name, commit] = commit, files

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
