"""The API's objects, under the API's own names. Times are milliseconds since 1970."""

from typing import Any, Literal, NotRequired, Required, TypedDict

Json = dict[str, Any]
Writer = Literal["host-kernel", "guest-kernel"]
Consistency = Literal["frozen", "crash"]


class Credentials(TypedDict):
    """The keywords of `SandboxCredentials` in Vercel's SDK."""

    token: str
    team_id: str
    project_id: str


class Snapshot(TypedDict):
    """The host measured or chose every field."""

    id: str
    status: Literal["created", "deleted", "failed"]
    sourceSessionId: str
    sourceSandboxName: str
    parentId: NotRequired[str]
    storageUrl: str
    checksum: str
    sizeBytes: int
    diskSize: int
    baseImage: str
    writer: Writer
    consistency: Consistency
    createdAt: int
    expiresAt: NotRequired[int]


class Verification(TypedDict):
    verified: Literal[True]
    checksum: str
    blocks: int


class Change(TypedDict):
    change: Literal["added", "deleted", "modified"]
    path: str


class Signature(TypedDict):
    keyid: str
    sig: str


class Envelope(TypedDict):
    """A DSSE envelope around an in-toto statement."""

    payloadType: str
    payload: str
    signatures: list[Signature]


class PublicKey(TypedDict, total=False):
    publicKey: Required[str]  # PEM
    keyid: str
    algorithm: Literal["ed25519"]
    current: bool


class Statement(TypedDict):
    subject: list[Json]
    predicateType: str
    predicate: Json


class SignedSnapshot(TypedDict):
    """What the host signs about a snapshot."""

    formatVersion: int
    owner: str
    id: str
    parent: str | None
    source: dict[str, str | None]
    image: dict[str, str | None]
    storageUrl: str
    checksum: str
    sizeBytes: int
    diskBytes: int
    writer: Writer
    consistency: Consistency
    createdAt: int
    keyId: str


class Resources(TypedDict, total=False):
    vcpus: int
    memory: int  # MiB


class Copy(TypedDict):
    snapshotId: str
    path: str
    target: NotRequired[str]
    exclude: NotRequired[list[str]]


class SignedCopy(Copy):
    checksum: str


class OutputRequest(TypedDict):
    path: str
    exclude: NotRequired[list[str]]


class Received(TypedDict):
    """The guest chose these bytes, so nothing says that they are true."""

    digest: str | None  # None for an output that did not arrive whole
    bytes: NotRequired[int]


class HostReceived(TypedDict):
    stdout: Received
    stderr: Received
    truncated: bool
    outputs: list[Received]


class SignedCommand(TypedDict):
    name: str
    args: list[str]
    cwd: str
    env: dict[str, str]
    sudo: bool
    stdin: str | None  # its digest


class GuestReported(TypedDict):
    """Submitted code can exit with 0, so score its output and not this."""

    exitCode: int | None


class Receipt(TypedDict):
    """What the host signs about a clean run."""

    formatVersion: int
    owner: str
    sessionId: str
    base: dict[Literal["id", "checksum"], str]
    copies: list[SignedCopy]
    command: SignedCommand
    limits: dict[Literal["vcpus", "memory", "timeout"], int]
    policy: Json
    runtime: Json
    requestedAt: int
    startedAt: int
    endedAt: int
    terminatedBy: Literal["timeout", "stop"] | None
    guestReported: GuestReported
    hostReceived: NotRequired[HostReceived]
    keyId: str


class Image(TypedDict):
    id: str
    name: str
    snapshotId: str
    checksum: str
    diskSize: int
    config: Json
    createdAt: int


class Registry(TypedDict, total=False):
    username: str
    password: str
    insecure: bool


class BuildSettings(TypedDict, total=False):
    """What builds and pulls share."""

    registries: dict[str, Registry]  # by HOST[:PORT], where Docker Hub is docker.io
    config: Json
    networkPolicy: Json
    resources: Resources
    timeout: int  # for all of it, in milliseconds
    diskSize: int


class BuildEvent(TypedDict):
    """The data of `stdout` and `stderr` is the guest's word."""

    stream: Literal["step", "cached", "note", "stdout", "stderr"]
    data: NotRequired[str]
    line: NotRequired[int]


class Secret(TypedDict):
    name: str
    domains: list[str]
    header: str
    createdAt: int
    updatedAt: int
