"""Anyone can check a snapshot's record, with tools that are not ours."""

import base64
import json
import subprocess

import pytest

BLOCK = 65536


@pytest.fixture(scope="module")
def snapshot(shared_daemon):
    """On a small disk, since fsverity reads all of it."""
    shared_daemon.import_busybox("small-disk", disk_size="128M")
    sandbox = shared_daemon.api.create(image="small-disk")
    sandbox.write("note", "exported")
    yield sandbox.snapshot()
    sandbox.delete()


def test_fsverity_computes_the_checksum_from_an_export(cli, snapshot, tmp_path):
    disk = tmp_path / "disk.img"
    cli("snapshot", "export", snapshot["id"], disk)
    digest = subprocess.check_output(["fsverity", "digest", f"--block-size={BLOCK}", disk])
    assert snapshot["checksum"] == f"fsverity-{digest.split()[0].decode()}"
    assert disk.stat().st_size == snapshot["diskSize"] == 128 << 20
    assert disk.stat().st_blocks * 512 < 32 << 20
    assert cli.json("snapshot", "verify", snapshot["id"])["checksum"] == snapshot["checksum"]


def openssl_accepts(directory, key, payload_type, payload, signature):
    message = b"DSSEv1 %d %s %d %s" % (len(payload_type), payload_type, len(payload), payload)
    for name, content in {"key": key.encode(), "message": message, "sig": signature}.items():
        (directory / name).write_bytes(content)
    command = "openssl pkeyutl -verify -pubin -inkey key -rawin -in message -sigfile sig"
    return subprocess.run(command.split(), cwd=directory, capture_output=True).returncode == 0


def test_openssl_verifies_the_attestation(api, cli, snapshot, tmp_path):
    envelope = cli.json("snapshot", "show", snapshot["id"], "--attestation")
    [signed] = envelope["signatures"]
    [key] = [key for key in api.get("/v1/keys")["keys"] if key["keyid"] == signed["keyid"]]
    payload, signature = base64.b64decode(envelope["payload"]), base64.b64decode(signed["sig"])
    check = (tmp_path, key["publicKey"], envelope["payloadType"].encode())
    assert openssl_accepts(*check, payload, signature)
    assert not openssl_accepts(*check, payload.replace(b"prj_", b"prk_"), signature)

    statement = json.loads(payload)
    algorithm, digest = snapshot["checksum"].split(":")
    assert statement["subject"] == [{"name": snapshot["storageUrl"], "digest": {algorithm: digest}}]
    assert statement["predicate"]["owner"] == api.project_id
    for field in ("id", "sizeBytes", "writer", "consistency", "createdAt"):
        assert statement["predicate"][field] == snapshot[field]


def test_the_record_holds_only_what_the_host_knows(api, snapshot, runtime):
    url = f"firsthand://projects/{api.project_id}/snapshots/{snapshot['id']}"
    expected = {"container": ("host-kernel", "frozen"), "vm": ("guest-kernel", "crash")}
    assert snapshot["storageUrl"] == url
    assert (snapshot["writer"], snapshot["consistency"]) == expected[runtime]
    assert snapshot["sizeBytes"] > 0 and snapshot["sizeBytes"] % BLOCK == 0
    assert not snapshot.get("guestReported")
