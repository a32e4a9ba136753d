"""Reads a directory store by docs/storage-format.md and docs/snapshot-record.md alone.

It shares no code with the product, so that its sizes and checksums are a second opinion.
"""

import base64
import hashlib
import hmac
import json
import struct
from dataclasses import dataclass

import zstandard
from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

BLOCK_BYTES, FANOUT, NODE_BYTES = 65536, 2048, 124928
ZERO, PROJECT, IMAGE = range(3)
ORIGINS = {"zero": ZERO, "project": PROJECT, "image": IMAGE}
LOCATOR, FOOTER = struct.Struct("<B24sI"), struct.Struct("<III8s32s")
ZERO_BLOCK_HASH = hashlib.sha256(bytes(BLOCK_BYTES)).digest()


class Unreadable(Exception):
    pass


@dataclass
class Content:
    checksum: str
    own_bytes: int


class Pack:
    def __init__(self, path, owner, data_keys):
        self.id, self.owner, self.bytes = bytes.fromhex(path.name), owner, path.read_bytes()
        count, key_version, version, magic, mac = FOOTER.unpack(self.bytes[-FOOTER.size:])
        index_at = len(self.bytes) - FOOTER.size - 8 * count
        self.data_key = data_keys[key_version - 1]
        expected = hmac.digest(self.key("index"), self.bytes[index_at:-len(mac)], "sha256")
        if (version, magic, mac) != (1, b"FHPACK\r\n", expected):
            raise Unreadable(f"the index of {path} is not sealed for {owner}")
        self.cipher = AESGCM(self.key("entries"))
        self.entries, at = {}, 0
        for number, length in struct.iter_unpack("<II", self.bytes[index_at:-FOOTER.size]):
            self.entries[number] = slice(at, at + length)
            at += length

    def key(self, use):
        info = f"firsthand pack 1 {use} {self.owner}".encode()
        return HKDF(hashes.SHA256(), 32, self.id, info).derive(self.data_key)

    def read(self, entry, is_node, digest):
        context = struct.pack("<BB40s24s32s", 1, is_node, self.owner.encode(), self.id, digest)
        nonce = struct.pack("<I8x", entry)
        plain = self.cipher.decrypt(nonce, self.bytes[self.entries[entry]], context)
        size = NODE_BYTES if is_node else BLOCK_BYTES
        return zstandard.decompress(plain[1:], size) if plain[0] else plain[1:]


class StoreReader:
    """It remembers what it has read, so use one for each project."""

    def __init__(self, data_dir, wrapped_keys, checked_images):
        """`wrapped_keys` is by owner. `checked_images` is a dict that readers may share."""
        self.store = data_dir / "store"
        keyring = json.loads((data_dir / "keys" / "keyring.json").read_text())
        self.generation = keyring["generations"][-1]
        self.wrapped_keys = wrapped_keys
        self.packs = {}
        self.checked = {PROJECT: {}, IMAGE: checked_images}
        signing_key = bytes.fromhex(self.generation["signingKey"])
        self.public_key = Ed25519PrivateKey.from_private_bytes(signing_key).public_key()
        encoded = self.public_key.public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
        self.key_id = hashlib.sha256(encoded).hexdigest()

    def data_keys(self, owner):
        sealed = base64.urlsafe_b64decode(self.wrapped_keys[owner].split(".")[2] + "==")
        keys = AESGCM(bytes.fromhex(self.generation["masterKey"])).decrypt(
            sealed[:12], sealed[12:], f"firsthand data keys v1 for {owner}".encode())
        return [keys[at:at + 32] for at in range(0, len(keys), 32)]

    def statement(self, envelope):
        """What a record says, if this installation has signed it."""
        envelope = json.loads(envelope)
        kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
        signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
        (signature,) = envelope["signatures"]
        try:
            self.public_key.verify(base64.b64decode(signature["sig"]), signed)
        except InvalidSignature as error:
            raise Unreadable("its signature is wrong") from error
        return json.loads(payload)

    def measure(self, project, image, disk_bytes, root):
        """Reads and hashes every block beneath a record's `root`."""
        level = next(n for n in range(4) if FANOUT ** n * BLOCK_BYTES >= disk_bytes)
        owners = {PROJECT: ("projects", project), IMAGE: ("images", image)}
        locator = ORIGINS[root["origin"]], bytes.fromhex(root["pack"]), root["entry"]
        digest = bytes.fromhex(root["hash"])
        try:
            own_blocks = self.walk(owners, level, digest, locator)
        except (InvalidTag, KeyError, OSError, zstandard.ZstdError) as error:
            raise Unreadable(f"its tree does not open: {error!r}") from error
        descriptor = struct.pack("<BBBB4xQ64s176x", 1, 1, 16, 0, disk_bytes, digest)
        return Content(hashlib.sha256(descriptor).hexdigest(), own_blocks * BLOCK_BYTES)

    def blocks(self, project, size, root):
        """Yields the offset and the bytes of each stored block of a volume that has no image."""
        def beneath(level, offset, digest, locator):
            origin, pack_id, entry = locator
            if origin == ZERO:
                return
            data = self.pack("projects", project, pack_id).read(entry, level > 0, digest)
            if level == 0:
                yield offset, data
            for slot, child in enumerate(LOCATOR.iter_unpack(data[BLOCK_BYTES:])):
                start = offset + slot * FANOUT ** (level - 1) * BLOCK_BYTES
                yield from beneath(level - 1, start, data[32 * slot:32 * slot + 32], child)

        level = next(n for n in range(4) if FANOUT ** n * BLOCK_BYTES >= size)
        locator = ORIGINS[root["origin"]], bytes.fromhex(root["pack"]), root["entry"]
        return beneath(level, 0, bytes.fromhex(root["hash"]), locator)

    def pack(self, folder, owner, pack_id):
        path = self.store / folder / owner / "packs" / pack_id.hex()
        if path not in self.packs:
            self.packs[path] = Pack(path, owner, self.data_keys(owner))
        return self.packs[path]

    def walk(self, owners, level, digest, locator):
        """Checks a subtree against `digest`, and returns how many blocks are the project's own."""
        origin, pack_id, entry = locator
        if origin == ZERO:
            if level == 0 and digest != ZERO_BLOCK_HASH:
                raise Unreadable("a block that is not stored has a hash other than that of zeroes")
            return 0
        checked = self.checked[origin]
        if (digest, locator) not in checked:
            data = self.pack(*owners[origin], pack_id).read(entry, level > 0, digest)
            if hashlib.sha256(data[:BLOCK_BYTES]).digest() != digest:
                raise Unreadable("an entry does not have the hash that its parent gives")
            if level == 0:
                count = int(origin == PROJECT and digest != ZERO_BLOCK_HASH)
            else:
                count = sum(self.walk(owners, level - 1, data[32 * slot:32 * slot + 32], child)
                            for slot, child in enumerate(LOCATOR.iter_unpack(data[BLOCK_BYTES:])))
            checked[digest, locator] = count
        return checked[digest, locator]
