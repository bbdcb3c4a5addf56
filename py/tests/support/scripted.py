"""An OpenAI-compatible server on loopback that says what a test tells it to."""

import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text, ending="stop", tokens=100):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": ending}
    return 200, {}, json.dumps({"choices": [choice], "usage": {"total_tokens": tokens}})


def replacing(old, new, file=""):
    return f"This mends it.\n{file}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


class Scripted:
    """A reply is text, (status, headers, body), or a function that gives one. Past the script, replies are empty."""

    def __init__(self, **script):
        self.script = {model: list(replies) for model, replies in script.items()}
        self.requests, self.headers = defaultdict(list), []
        scripted = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                scripted.requests[request["model"]].append(request)
                scripted.headers.append(self.headers)
                replies = scripted.script.get(request["model"])
                reply = replies.pop(0) if replies else ""
                reply = reply() if callable(reply) else reply
                if reply is None:
                    return
                status, headers, body = completion(reply) if isinstance(reply, str) else reply
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def flags(self):
        """Each model plays the role that it is named after."""
        models = [word for role in self.script for word in ("--model", f"{role}={role}")]
        return ["--endpoint", self.url, *models, "--requests-per-minute", "60000"]

    def prompts(self, model):
        return [request["messages"][-1]["content"] for request in self.requests[model]]
