"""A Hugging Face hub on loopback, from which the real client downloads. Its Xet storage is hf_xet's own local kind."""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import hf_xet

_LARGE = (".onnx", ".safetensors", ".pth")


class SmallHub(ThreadingHTTPServer):
    """Every repository holds `files`, at `commit`."""

    def __init__(self, folder, files, commit, git_hash="sha1"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.storage = f"http://127.0.0.1:{self.server_port}", f"local://{folder}"
        self.files, self.commit, self.git_hash = files, commit, git_hash
        session = hf_xet.XetSession(config=hf_xet.XetConfig().with_config("telemetry.enabled", False))
        with session.new_upload_commit(endpoint=self.storage) as upload:
            large = {name: upload.start_upload_bytes(files[name]) for name in files if name.endswith(_LARGE)}
        self.xet_hashes = {name: file.result().xet_info.hash for name, file in large.items()}

    def entry(self, name):
        content = self.files[name]
        git_id = hashlib.new(self.git_hash, b"blob %d\0%b" % (len(content), content)).hexdigest()
        entry = {"type": "file", "path": name, "size": len(content), "oid": git_id}
        if name in self.xet_hashes:
            lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
            entry |= {"lfs": lfs, "xetHash": self.xet_hashes[name]}
        return entry


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        if "/xet-read-token/" in path:
            token = {"X-Xet-Cas-Url": hub.storage, "X-Xet-Access-Token": "none", "X-Xet-Token-Expiration": 2**32}
            self.answer(200, b"{}", token)
        elif "/tree/" in path:
            self.answer(200, json.dumps([hub.entry(name) for name in hub.files]).encode())
        elif path.startswith("/api/models/"):
            siblings = [{"rfilename": name} for name in hub.files]
            self.answer(200, json.dumps({"id": "any/model", "sha": hub.commit, "siblings": siblings}).encode())
        elif (name := re.sub(".*/resolve/[^/]+/", "", path)) in hub.files:
            entry = hub.entry(name)
            headers = {"X-Repo-Commit": hub.commit, "ETag": f'"{entry.get("lfs", entry)["oid"]}"'}
            if "xetHash" in entry:
                route = f"{hub.url}/api/models/any/model/xet-read-token/{hub.commit}"
                headers |= {"X-Xet-Hash": entry["xetHash"], "X-Xet-Refresh-Route": route}
            self.answer(200, hub.files[name], headers)
        else:
            self.answer(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": hub.commit})

    do_HEAD = do_GET

    def answer(self, status, content, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)


@contextlib.contextmanager
def serving_hub(*arguments, **options):
    with SmallHub(*arguments, **options) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        try:
            yield hub
        finally:
            hub.shutdown()
