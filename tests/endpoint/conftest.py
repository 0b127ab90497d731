"""A mock of an OpenAI-compatible server, on loopback."""

import base64
import hashlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image


class MockServer(ThreadingHTTPServer):
    """`reply(number)` gives the status, the body and the headers for each request, counted from 0."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.lock = [], threading.Lock()
        self.open = self.most_open = 0
        self.reply = lambda number: self.completion("A red star.")

    @staticmethod
    def completion(content, finish_reason="stop", **message):
        choice = {"index": 0, "finish_reason": finish_reason, "message": {"content": content, **message}}
        return 200, {"object": "chat.completion", "choices": [choice]}, {}

    @staticmethod
    def error(status, message, code=None, **headers):
        return status, {"error": {"message": message, "code": code}}, headers


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        photo, text = request["messages"][0]["content"]
        content = base64.b64decode(photo["image_url"]["url"].partition(",")[2])
        request |= {"photo": Image.open(io.BytesIO(content)), "digest": hashlib.sha256(content).hexdigest()}
        request |= {"prompt": text["text"], "authorization": self.headers["Authorization"], "path": self.path}
        with server.lock:
            number = len(server.requests)
            server.requests.append(request)
            server.open += 1
            server.most_open = max(server.most_open, server.open)
        status, body, headers = server.reply(number)
        with server.lock:
            server.open -= 1
        is_page = isinstance(body, str)
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if is_page else "application/json")
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write((body if is_page else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with MockServer() as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        mock.shutdown()
