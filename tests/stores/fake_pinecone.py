"""The four calls of Pinecone's data plane that the adapter makes, on loopback, with its limits on a request."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "a-pinecone-key"


class Index(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(content)
        wanted = (body.get("filter") or {}).get("document", {}).get("$in")
        if self.headers["Api-Key"] != KEY:
            status, answer = 401, {"message": "Invalid API key"}
        elif len(content) > 2_000_000 or len(wanted or ()) > 10_000 or wanted == []:
            status, answer = 400, {"message": "The request is over a limit"}
        else:
            with self.server.lock:
                status, answer = self.answer(body, wanted and set(wanted))
        reply = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def answer(self, body, wanted):
        spaces, name = self.server.namespaces, body.get("namespace", "")
        chosen = [v for v in spaces.get(name, {}).values() if not wanted or v["metadata"]["document"] in wanted]
        if self.path == "/describe_index_stats":
            return 200, {"namespaces": {}, "dimension": self.server.dimension, "metric": "cosine"}
        if self.path == "/vectors/upsert":
            spaces.setdefault(name, {}).update({vector["id"]: vector for vector in body["vectors"]})
            return 200, {"upsertedCount": len(body["vectors"])}
        if self.path == "/query":
            scores = [(sum(a * b for a, b in zip(v["values"], body["vector"], strict=True)), v["id"]) for v in chosen]
            best = sorted(scores, reverse=True)[: body["topK"]]
            return 200, {"matches": [{"id": id, "score": score} for score, id in best], "namespace": name}
        if self.path != "/vectors/delete" or name not in spaces:
            return 404, {"code": 5, "message": "Namespace not found"}
        for vector in chosen:
            del spaces[name][vector["id"]]
        if body.get("deleteAll"):
            del spaces[name]
        return 200, {}

    def log_message(self, *arguments):
        pass


@contextmanager
def fake_pinecone(dimension):
    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        server.namespaces, server.dimension, server.lock = {}, dimension, threading.Lock()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
