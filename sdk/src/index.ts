export { AttestationError, verifyAttestation } from "./attestation.js";
export { Firsthand, FirsthandError, domain } from "./firsthand.js";
export type { FirsthandOptions, SandboxOptions } from "./firsthand.js";
export type * from "./types.js";
