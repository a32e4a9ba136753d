"""Checks of signed statements. They need no daemon."""

import json
from base64 import b64decode
from collections.abc import Sequence
from typing import cast

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from .errors import AttestationError
from .types import Envelope, Json, PublicKey, Receipt, SignedSnapshot, Statement

PAYLOAD_TYPE = "application/vnd.in-toto+json"
RECEIPT_TYPE = "urn:firsthand:clean-run"
SNAPSHOT_RECORD_TYPE = "urn:firsthand:snapshot-record"


def _has_signed(key: PublicKey, signature: bytes, message: bytes) -> bool:
    loaded = load_pem_public_key(key["publicKey"].encode())
    if not isinstance(loaded, Ed25519PublicKey):
        raise AttestationError("one of the keys is not an Ed25519 key")
    try:
        loaded.verify(signature, message)
    except InvalidSignature:
        return False
    return True


def verify_attestation(envelope: Envelope, keys: Sequence[PublicKey]) -> Statement:
    """Returns the statement in `envelope` if one of `keys` signed it.

    A good signature says who made the statement, not what it is about: check that too.
    """
    try:
        payload_type = envelope["payloadType"]
        payload = b64decode(envelope["payload"], validate=True)
        signatures = [b64decode(each["sig"], validate=True) for each in envelope["signatures"]]
    except (KeyError, TypeError, ValueError) as cause:
        raise AttestationError("this is not a DSSE envelope") from cause
    if payload_type != PAYLOAD_TYPE:
        raise AttestationError("the envelope holds no in-toto statement")
    message = f"DSSEv1 {len(PAYLOAD_TYPE)} {PAYLOAD_TYPE} {len(payload)} ".encode() + payload
    if not any(_has_signed(key, signature, message) for signature in signatures for key in keys):
        raise AttestationError("none of the keys signed this statement")
    return cast(Statement, json.loads(payload))


def _verify_predicate(envelope: Envelope, keys: Sequence[PublicKey], wanted: str) -> Json:
    statement = verify_attestation(envelope, keys)
    if statement["predicateType"] != wanted:
        raise AttestationError(f"the statement is a {statement['predicateType']}, not a {wanted}")
    return statement["predicate"]


def verify_receipt(envelope: Envelope, keys: Sequence[PublicKey]) -> Receipt:
    """Returns what the host signed about a clean run. Check that it is the run that you mean."""
    return cast(Receipt, _verify_predicate(envelope, keys, RECEIPT_TYPE))


def verify_snapshot_record(
    envelope: Envelope, keys: Sequence[PublicKey], snapshot_id: str
) -> SignedSnapshot:
    """Returns what the host signed about that snapshot."""
    record = _verify_predicate(envelope, keys, SNAPSHOT_RECORD_TYPE)
    if record["id"] != snapshot_id:
        raise AttestationError(f"the record is not about {snapshot_id}")
    return cast(SignedSnapshot, record)
