import { useMemo } from "preact/hooks";
import type { Sandbox, Snapshot } from "../../api/types";
import { href, useRoute } from "../../state/route";
import { matcher } from "../../ui/filters";
import { bytes, shortId } from "../../ui/format";
import { NoMatch } from "../../ui/listing";
import { paginate, useOwnPaging } from "../../ui/pager";
import { Text } from "../../ui/text";
import { Code, sandboxHref, Status, Time } from "../../ui/values";
import { familiesOf, rowsOf, type Row } from "./lineage";

const LANE_PX = 18;
const ROW_PX = 40;

function Rails({ row: { node, lane, joins, onward } }: { row: Row }) {
  const x = (at: number) => at * LANE_PX + LANE_PX / 2;
  const middle = ROW_PX / 2;
  const lines = onward.map((at) => `M${x(at)} ${at === lane ? middle : 0}V${ROW_PX}`);
  if (joins === "above") lines.push(`M${x(lane)} 0V${middle}`);
  if (joins === "left") lines.push(`M${x(lane - 1)} 0v${middle - 9}q0 9 9 9H${x(lane)}`);
  return (
    <svg class="rails" width={(lane + 1) * LANE_PX} height={ROW_PX} aria-hidden="true">
      <path d={lines.join("")} />
      {node.snapshot ? (
        <circle class={node.snapshot.status} cx={x(lane)} cy={middle} r="4" />
      ) : (
        <rect x={x(lane) - 4} y={middle - 4} width="8" height="8" rx="1.5" />
      )}
    </svg>
  );
}

function TreeRow({ row, chosen }: { row: Row; chosen?: string }) {
  const { snapshot, sandbox, name, at } = row.node;
  const { q } = useRoute().query;
  const kind = snapshot?.status === "created" ? snapshot.creationMethod : snapshot?.status;
  return (
    <li data-row class={row.joins ? undefined : "root"} aria-level={row.lane + 1}>
      <a
        href={snapshot ? href(["snapshots", snapshot.id], { q }) : sandboxHref({ name })}
        aria-current={snapshot && snapshot.id === chosen ? "true" : undefined}
      >
        <Rails row={row} />
        <span class="clipped owner">
          <Text of={name} />
        </span>
        {snapshot ? <Code of={shortId(snapshot.id)} /> : sandbox && <Status of={sandbox.status} />}
        <span class="muted kind">{snapshot ? kind : "no snapshot of its own"}</span>
        {snapshot && sandbox && <span class="chip kind">current</span>}
        <span class="muted number size">{snapshot && bytes(snapshot.sizeBytes)}</span>
        <span class="muted number when">
          <Time at={at} />
        </span>
      </a>
    </li>
  );
}

interface Props {
  snapshots: Snapshot[];
  sandboxes?: Sandbox[];
  chosen?: string;
}

/** The family that changed last comes first. A search keeps whole families. */
export function Tree({ snapshots, sandboxes, chosen }: Props) {
  const matches = matcher(useRoute().query.q);
  const families = useMemo(() => {
    const dated = familiesOf(snapshots, sandboxes ?? [])
      .map(rowsOf)
      .map((rows) => ({
        rows,
        at: rows.reduce((latest, { node }) => Math.max(latest, node.at), 0),
      }));
    return dated.sort((a, b) => b.at - a.at).map(({ rows }) => rows);
  }, [snapshots, sandboxes]);
  const rows = families.filter((it) => it.some(({ node }) => matches(node.name, node.key))).flat();
  const { shown, pager } = paginate(
    rows,
    useOwnPaging(rows.findIndex((it) => it.node.key === chosen)),
  );
  if (rows.length === 0) return <NoMatch />;
  return (
    <div class="card flush paged tree">
      <ol aria-label="Snapshots and forks">
        {shown.map((row) => (
          <TreeRow key={row.node.key} {...{ row, chosen }} />
        ))}
      </ol>
      {pager}
    </div>
  );
}
