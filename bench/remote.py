"""Restores from S3 with a cold cache: MinIO, behind a relay that adds 20 ms to each request."""

import contextlib
import shutil
import socket
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from cluster.servers import Bucket, minio
from harness import Daemon

from .rig import Rig, quiesce, sandbox_with_copies, time_restore, timed
from .scale import LARGE_COPIES

DELAY_S = 0.02
DOWNLOADS_AT_ONCE = 16


class SlowRelay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.upstream_port = urlsplit(upstream).port
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.replies: list[int] = []  # the length of each piece that came back


class Connection(socketserver.BaseRequestHandler):
    server: SlowRelay

    def handle(self) -> None:
        self.answered = True  # so the next bytes from the client begin a request
        with socket.create_connection(("127.0.0.1", self.server.upstream_port or 80)) as upstream:
            for end in (self.request, upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self.pump, args=(upstream, self.request), daemon=True)
            replies.start()
            self.pump(self.request, upstream)
            replies.join()

    def pump(self, source: socket.socket, sink: socket.socket) -> None:
        room = memoryview(bytearray(2**20))
        with contextlib.suppress(OSError):
            while length := source.recv_into(room):
                if sink is self.request:
                    self.server.replies.append(length)
                elif self.answered:
                    time.sleep(DELAY_S)
                self.answered = sink is self.request
                sink.sendall(room[:length])
            sink.shutdown(socket.SHUT_WR)


def empty_the_cache(daemon: Daemon, relay: SlowRelay) -> None:
    daemon.stop()
    shutil.rmtree(daemon.data_dir / "cache")
    daemon.start()
    quiesce()
    relay.replies.clear()


def download_all(bucket: Bucket, keys: list[str]) -> None:
    with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as pool:
        sum(pool.map(lambda key: len(bucket.read(key)), keys))


def measure_through(rig: Rig, relay: SlowRelay, variables: dict[str, str]) -> None:
    bucket = Bucket("bench", variables)
    with rig.daemon(["--store", bucket.url], variables) as (daemon, api):
        small = sandbox_with_copies(api, 1).snapshot()["id"]
        # A whole snapshot is its own packs and its image's: so far, all that there is.
        keys, own_bytes = list(bucket.sizes()), sum(bucket.sizes("projects/").values())
        large = sandbox_with_copies(api, LARGE_COPIES).snapshot()["id"]
        for _ in rig.each_round("remote"):
            empty_the_cache(daemon, relay)
            rig.record("remote-restore-large", time_restore(api, small), "small case")
            rig.record("remote-fetched", sum(relay.replies) / own_bytes)
            empty_the_cache(daemon, relay)
            rig.record("remote-restore-large", time_restore(api, large))
            empty_the_cache(daemon, relay)
            rig.record("remote-read", timed(daemon.cli_for(api), "snapshot", "verify", small))
            rig.record("remote-read", timed(download_all, bucket, keys), "download")


def measure(rig: Rig) -> None:
    with minio() as variables, SlowRelay(variables["AWS_ENDPOINT_URL_S3"]) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            measure_through(rig, relay, {**variables, "AWS_ENDPOINT_URL_S3": relay.url})
        finally:
            relay.shutdown()
