"""Every limit of the server. docs/code-interpreter.md states them."""

BODY_BYTES = 16 << 20
HEAD_BYTES = 64 << 10
OUTPUT_BYTES = 64 << 20  # of one cell
CONNECTIONS = 256
CONTEXTS = 32  # beside the default ones

PEER_SECONDS = 120  # for a caller to send its next bytes, or to take ours
KEEPALIVE_SECONDS = 5
KERNEL_START_SECONDS = 180
INTERRUPT_SECONDS = 10  # for an interrupted cell to end, before its kernel is killed
INTERRUPT_AGAIN_SECONDS = 2
