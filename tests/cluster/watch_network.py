"""Runs a command inside a fresh network namespace and prints, as JSON, what it listened on and asked for.

The namespace has a dead-end interface and no route out, and every proxy variable points at a recorder on loopback.
"""

import json
import os
import socket
import socketserver
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

requests = []


class Recorder(socketserver.StreamRequestHandler):
    def handle(self):
        requests.append(self.rfile.readline().decode().strip())
        self.wfile.write(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")


def ip(arguments):
    return subprocess.run(["ip", *arguments.split()], capture_output=True).returncode == 0


def unroutable_attempts():
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


assert not any(address.family == socket.AF_INET for each in psutil.net_if_addrs().values() for address in each), (
    "not a fresh namespace"
)
assert ip("link set lo up")
# Some kernels lack the dummy driver; a veth whose other end stays here is as dead an end.
assert ip("link add dead0 type dummy") or (ip("link add dead0 type veth peer name dead1") and ip("link set dead1 up"))
assert ip("address add 192.0.2.1/32 dev dead0")
assert ip("link set dead0 up")

proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Recorder)
threading.Thread(target=proxy.serve_forever, daemon=True).start()
environment = {name: value for name, value in os.environ.items() if name.lower() != "no_proxy"}
for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
    environment[name] = f"http://127.0.0.1:{proxy.server_address[1]}"

process = subprocess.Popen(sys.argv[1:], env=environment, stdout=sys.stderr)
listeners, peers = set(), set()
while process.poll() is None:
    for connection in psutil.net_connections("inet"):
        if connection.raddr:
            peers.add(connection.raddr.ip)
        elif connection.status == psutil.CONN_LISTEN:
            listeners.add(connection.laddr.ip)
    time.sleep(0.5)
seen = {
    "listeners": sorted(listeners),
    "peers": sorted(peers),
    "requests": requests,
    "unroutable": unroutable_attempts(),
}
print(json.dumps(seen | {"status": process.returncode}))
