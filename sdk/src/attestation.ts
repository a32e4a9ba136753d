import { verify } from "node:crypto";

import type { Envelope, PublicKey, Statement } from "./types.js";

const PAYLOAD_TYPE = "application/vnd.in-toto+json";

export class AttestationError extends Error {
  override readonly name = "AttestationError";
}

/**
 * Returns the statement in `envelope` if one of `keys` signed it. Needs no daemon.
 *
 * A good signature says who made the statement, not what it is about: check its subject too.
 */
export function verifyAttestation<Predicate = unknown>(
  envelope: Envelope,
  keys: readonly Pick<PublicKey, "publicKey">[],
): Statement<Predicate> {
  if (envelope.payloadType !== PAYLOAD_TYPE) {
    throw new AttestationError("the envelope holds no in-toto statement");
  }
  const payload = Buffer.from(envelope.payload, "base64");
  const header = `DSSEv1 ${PAYLOAD_TYPE.length} ${PAYLOAD_TYPE} ${payload.length} `;
  const message = Buffer.concat([Buffer.from(header), payload]);
  const isSigned = envelope.signatures.some(({ sig }) =>
    keys.some(({ publicKey }) => verify(null, message, publicKey, Buffer.from(sig, "base64"))),
  );
  if (!isSigned) throw new AttestationError("none of the keys signed this statement");
  return JSON.parse(payload.toString()) as Statement<Predicate>;
}
