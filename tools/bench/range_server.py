"""A file server on loopback that honours ranges, for the tests and the benchmark of addresses."""

import contextlib
import os
import re
import ssl
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

PIECE = 1 << 20


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    sent: int = 0  # bytes of a file


class RangeHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "RangeServer"

    def log_message(self, *_: Any) -> None:
        pass

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self) -> None:
        self.record = Request(self.command, self.path, self.headers)
        self.server.requests.append(self.record)
        time.sleep(self.server.latency)
        self.server.answer(self)

    do_HEAD = do_GET

    def start(self, status: int, size: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(size), **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status: int, headers: dict[str, str] | None = None, body: bytes = b"") -> None:
        self.start(status, len(body), headers or {})
        if self.command == "GET":
            self.wfile.write(body)

    def send_file(self, path: Path, most: int | None = None, **headers: str) -> None:
        """Sends the range that was asked for. After `most` bytes the connection is dropped."""
        if not path.is_file():
            return self.reply(404)
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            first, end = 0, status.st_size
            headers = {"ETag": f'"{status.st_ino}-{status.st_mtime_ns}"', **headers}
            wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            if wanted:
                first, end = int(wanted[1]), min(int(wanted[2]) + 1, end)
                if first >= end:
                    return self.reply(416, {"Content-Range": f"bytes */{status.st_size}"})
                headers["Content-Range"] = f"bytes {first}-{end - 1}/{status.st_size}"
            self.start(206 if wanted else 200, end - first, headers)
            if most is not None and first + most < end:
                end, self.close_connection = first + most, True
            for offset in range(first, end if self.command == "GET" else 0, PIECE):
                size = min(PIECE, end - offset)
                self.server.wait_for_turn(size)
                self.record.sent += size
                self.connection.sendfile(file, offset, size)


class RangeServer(ThreadingHTTPServer):
    """Serves the files under `root` while it is used as a context manager.

    `rate` is in bytes a second for all connections together, and `latency` in seconds.
    """

    request_queue_size = 64

    def __init__(
        self, root: Path, rate: float = 0, latency: float = 0, tls: ssl.SSLContext | None = None
    ) -> None:
        super().__init__(("127.0.0.1", 0), RangeHandler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.root, self.rate, self.latency = root, rate, latency
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.lock = threading.Lock()
        self.free_at = 0.0

    def __enter__(self) -> "RangeServer":
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def sent(self) -> int:
        return sum(request.sent for request in self.requests)

    def wait_for_turn(self, size: int) -> None:
        """Time in which nobody sends is lost, apart from what a late wake-up needs to catch up."""
        if not self.rate:
            return
        with self.lock:
            self.free_at = turn = max(self.free_at, time.monotonic() - 0.005) + size / self.rate
        time.sleep(max(0, turn - time.monotonic()))

    def file_for(self, handler: RangeHandler) -> Path:
        return self.root / unquote(urlsplit(handler.path).path).lstrip("/")

    def answer(self, handler: RangeHandler) -> None:
        handler.send_file(self.file_for(handler))
