"""What only Firsthand has. For sandboxes themselves, use Vercel's or E2B's SDK beside it."""

from .attestation import verify_attestation, verify_receipt, verify_snapshot_record
from .clean_runs import CleanRun, Output
from .client import Firsthand
from .errors import AttestationError, FirsthandError

__all__ = [
    "AttestationError",
    "CleanRun",
    "Firsthand",
    "FirsthandError",
    "Output",
    "verify_attestation",
    "verify_receipt",
    "verify_snapshot_record",
]
