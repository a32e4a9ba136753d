"""The answer to a clean run, and the checks of it against its receipt."""

import hashlib
from base64 import b64decode
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from .attestation import verify_receipt
from .errors import AttestationError
from .types import Envelope, HostReceived, Json, PublicKey, Receipt


@dataclass(frozen=True)
class Output:
    """A file, or a directory as a tar archive. With an `error` it has no `content`."""

    type: Literal["file", "archive"] | None
    content: bytes | None
    error: str | None


@dataclass(frozen=True)
class CleanRun:
    """The first three are the guest's word. The signature on `receipt` has been checked."""

    stdout: bytes
    stderr: bytes
    outputs: list[Output]  # in the order of the request
    receipt: Receipt
    envelope: Envelope  # the receipt as it was signed, to keep or to show to others


def _digest(content: bytes | None) -> str | None:
    return None if content is None else f"sha256:{hashlib.sha256(content).hexdigest()}"


def _is_what_host_received(run: CleanRun, received: HostReceived) -> bool:
    # Only the notice that ends a truncated standard error lies outside the digests.
    stderr = run.stderr[:received["stderr"]["bytes"]] if received["truncated"] else run.stderr
    arrived = [run.stdout, stderr, *(output.content for output in run.outputs)]
    signed = [received["stdout"], received["stderr"], *received["outputs"]]
    return [_digest(content) for content in arrived] == [each["digest"] for each in signed]


def _check(run: CleanRun, session_id: str) -> CleanRun:
    if run.receipt["sessionId"] != session_id:
        raise AttestationError("the receipt is not about this run")
    received = run.receipt.get("hostReceived")
    if received and not _is_what_host_received(run, received):
        raise AttestationError("the output is not what the receipt says the host received")
    return run


def read_run(lines: Iterable[Json], get_keys: Callable[[], Sequence[PublicKey]]) -> CleanRun:
    """Takes lines in base64. The keys are asked for last, since they may rotate during a run."""
    streams = {"stdout": bytearray(), "stderr": bytearray(), "output": bytearray()}
    outputs: list[Output] = []
    for line in lines:
        if "receipt" in line:
            receipt = verify_receipt(line["receipt"], get_keys())
            stdout, stderr = bytes(streams["stdout"]), bytes(streams["stderr"])
            run = CleanRun(stdout, stderr, outputs, receipt, line["receipt"])
            return _check(run, line["command"]["sessionId"])
        if "data" in line:
            streams[line["stream"]] += b64decode(line["data"])
        else:
            content = None if "error" in line else bytes(streams["output"])
            outputs.append(Output(line.get("type"), content, line.get("error")))
            streams["output"].clear()
    raise ConnectionError("the daemon's answer ended before the run did")


def check_request(receipt: Receipt, request: Json, stdin: bytes | None) -> None:
    """A receipt with a good signature could still be that of another run."""
    command = receipt["command"]
    copies = [(copy["snapshotId"], copy["path"]) for copy in request["copyFrom"]]
    agreements = {
        "command": [command["name"], *command["args"]] == [request["command"], *request["args"]],
        "standard input": command["stdin"] == _digest(stdin),
        "base": request.get("snapshotId") in (None, receipt["base"]["id"]),
        "copies": [(copy["snapshotId"], copy["path"]) for copy in receipt["copies"]] == copies,
        "digests": ("hostReceived" in receipt) == request["digests"],
    }
    for part, agrees in agreements.items():
        if not agrees:
            raise AttestationError(f"the receipt and the request differ in their {part}")
