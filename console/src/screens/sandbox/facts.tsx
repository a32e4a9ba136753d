import type { Envelope, Policy } from "../../api/types";
import { useRights } from "../../state/sign-in";
import { bytes, duration } from "../../ui/format";
import { Card, Facts } from "../../ui/page";
import { Text } from "../../ui/text";
import { Chips, Code, SnapshotLink, tagsOf, Time } from "../../ui/values";

export function PolicySummary({ of }: { of?: Policy }) {
  if (of?.mode !== "custom") return <>{of?.mode === "deny-all" ? "Deny all" : "Allow all"}</>;
  const denied = (of.deniedCIDRs ?? []).map((range) => `not ${range}`);
  return <Chips of={[...(of.allowedDomains ?? []), ...(of.allowedCIDRs ?? []), ...denied]} />;
}

export function SandboxFacts({ envelope: { sandbox, session } }: { envelope: Envelope }) {
  const { admin } = useRights();
  const { currentSnapshotId: snapshot, totalIngressBytes, totalEgressBytes } = sandbox;
  const startedAt = session.status === "running" && session.startedAt;
  const tags = tagsOf(sandbox);
  const drives = Object.entries(sandbox.mounts ?? {}).map(([at, { drive }]) => `${drive} at ${at}`);
  const policy = session.networkPolicy ?? sandbox.networkPolicy;
  return (
    <Card title="Details">
      <Facts
        of={{
          Created: <Time at={sandbox.createdAt} />,
          Started: startedAt && <Time at={startedAt} />,
          "Times out": startedAt && <Time at={startedAt + session.timeout} />,
          "Stop reason": session.stopReason?.replaceAll("_", " "),
          Host: sandbox.host && <Text of={sandbox.host} />,
          Session: <Code of={session.id} />,
          Snapshot: snapshot && (admin ? <Code of={snapshot} /> : <SnapshotLink id={snapshot} />),
          "At a stop": sandbox.persistent ? "Its files are saved" : "Its changes are lost",
          Network: policy && <PolicySummary of={policy} />,
          Secrets: policy?.secrets?.length && <Chips of={policy.secrets} />,
          Drives: drives.length && <Chips of={drives} />,
          Tags: tags.length && <Chips of={tags} />,
          "Ended sessions":
            sandbox.totalDurationMs &&
            `${duration(sandbox.totalActiveCpuDurationMs)} of CPU in ` +
              `${duration(sandbox.totalDurationMs)}; ${bytes(totalIngressBytes)} in, ` +
              `${bytes(totalEgressBytes)} out`,
        }}
      />
    </Card>
  );
}
