"""Serves until it is told to stop."""

import signal

from .contexts import Contexts
from .server import Server

PORT = 49999

# A kernel inherits an ignored signal, and could then not be interrupted.
signal.signal(signal.SIGINT, signal.default_int_handler)

contexts = Contexts()
with Server(("127.0.0.1", PORT), contexts) as server:
    contexts.default("javascript")
    contexts.default("python").warm_up()
    server.serve_forever(poll_interval=3600)
