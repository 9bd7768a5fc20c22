"""A hub on loopback that serves one folder, and a second origin that stores its large files."""

import collections
import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

COMMIT = "c0ffee" * 6 + "0123"
LARGE = (".safetensors", ".gguf")


def etag_of(name, data):
    if name.endswith(LARGE):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_HEAD(self):
        self.do_GET()

    def do_POST(self):
        hub = self.server.hub
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        hub.requests.append({"method": "POST", "path": self.path, "at_store": False, "form": form, **self.headers})
        status, answer = hub.login_answer
        data = json.dumps(answer).encode()
        self.reply(status, {"Content-Length": len(data)})
        self.wfile.write(data)

    def do_GET(self):
        hub = self.server.hub
        at_store = self.server is hub.store
        name = self.path.split("/", 1 if at_store else 5)[-1]
        hub.requests.append({"method": self.command, "path": self.path, "at_store": at_store, **self.headers})
        if hub.held_paths in self.path:
            hub.gate.wait()
        if hub.refusals:
            return self.reply(*hub.refusals.pop(0))
        if self.path.startswith(f"/api/models/{hub.repository}/tree/"):
            return self.send_listing(int(self.path.partition("cursor=")[2] or 0))
        if self.path.startswith("/old/name/"):
            return self.reply(307, {"Location": self.path.replace("/old/name/", f"/{hub.repository}/")})
        if not at_store and not self.path.startswith(f"/{hub.repository}/resolve/"):
            return self.reply(403, {"X-Error-Message": "not for you"})
        if not at_store and self.path.split("/")[4] not in ("main", "v1", COMMIT):
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        if name not in hub.files:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        data = hub.files[name]
        facts = {"X-Repo-Commit": COMMIT, "ETag": f'"{etag_of(name, data)}"'}
        if name.endswith(LARGE) and not at_store:
            linked = {"X-Linked-Etag": facts.pop("ETag"), "X-Linked-Size": hub.size_of(name)}
            return self.reply(302, facts | linked | {"Location": f"{url_of(hub.store)}/{name}"})
        if at_store and hub.longest_reply and self.command == "GET":
            first, last = self.wanted_range(hub.size_of(name))
            if last + 1 - first > hub.longest_reply or "Range" not in self.headers:
                return self.reply(400, {})
        self.send_file(hub.tamper(data) if at_store else data, facts, hub.cut_after if at_store else None)

    def send_listing(self, first):
        hub = self.server.hub
        if not hub.lists_files:
            return self.reply(404, {})
        entries = [{"type": "file", "path": name, "size": hub.size_of(name)} for name in hub.files]
        link = {"Link": f'<{self.path.split("?")[0]}?cursor={first + 3}>; rel="next"'} if entries[first + 3 :] else {}
        self.send_file(json.dumps(entries[first : first + 3]).encode(), link, None)

    def wanted_range(self, size):
        first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
        return int(first), min(int(last or size), size - 1)

    def send_file(self, data, facts, cut_after):
        is_part = self.server.hub.honours_range and "Range" in self.headers
        first, last = self.wanted_range(len(data)) if is_part else (0, len(data) - 1)
        if is_part and first > last:
            return self.reply(416, {})
        part = {"Content-Range": f"bytes {first}-{last}/{len(data)}"} if is_part else {}
        self.reply(206 if is_part else 200, facts | part | {"Content-Length": last + 1 - first})
        if self.command == "GET":
            body = data[first : last + 1][:cut_after]
            if self.server is self.server.hub.store:
                self.server.hub.sent_bytes[self.path[1:]] += len(body)
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)


def url_of(server):
    return f"http://127.0.0.1:{server.server_port}"


class MockHub:
    def __init__(self, folder):
        self.repository = "owner/tiny"
        self.files = {path.name: path.read_bytes() for path in folder.iterdir()}
        self.requests, self.refusals = [], []
        self.cut_after, self.honours_range, self.tamper = None, True, bytes
        self.claimed_sizes = {}  # by name, in place of the real ones
        self.sent_bytes = collections.Counter()  # of large files, by name
        self.longest_reply, self.lists_files = None, True
        self.login_answer = (500, {})
        self.gate = threading.Event()
        self.gate.set()
        self.held_paths = "/"  # the gate holds those that have this in them
        self.front, self.store = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
        for server in (self.front, self.store):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def for_home(self, home):
        """Closes the hub after a `with`. Its `environment` keeps all of a client's files in `home`."""
        self.environment = {"HOME": str(home), "HF_HOME": str(home / "hf"), "HF_ENDPOINT": url_of(self.front)}
        self.cache = home / "hf" / "hub" / "models--owner--tiny"
        return contextlib.closing(self)

    def size_of(self, name):
        return self.claimed_sizes.get(name, len(self.files[name]))

    def downloads(self):
        return [request for request in self.requests if request["method"] == "GET"]

    def close(self):
        self.gate.set()
        for server in (self.front, self.store):
            server.shutdown()
            server.server_close()
