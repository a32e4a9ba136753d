export { AttestationError, verifyAttestation } from "./attestation.js";
export type {
  Change,
  CleanRun,
  CleanRunOptions,
  Copy,
  DiffOptions,
  ImportOptions,
  Output,
  OutputRequest,
  Receipt,
  Received,
} from "./clean-runs.js";
export { Firsthand, FirsthandError, domain } from "./firsthand.js";
export type { FirsthandOptions, SandboxOptions } from "./firsthand.js";
export type {
  BuildEvent,
  BuildOptions,
  ConfigChanges,
  Image,
  ImageConfig,
  PullOptions,
} from "./images.js";
export type * from "./types.js";
