// Lays snapshots and forks out as rows of a graph. A sandbox's own history runs down one lane, and
// whatever was forked from it starts in the next.
import type { Sandbox, Snapshot } from "../../api/types";

export interface Node {
  key: string;
  /** The sandbox that it is, or that it was taken of. */
  name: string;
  at: number;
  /** A node without one is a sandbox that has no snapshot of its own yet. */
  snapshot?: Snapshot;
  /** The sandbox that stands here now. */
  sandbox?: Sandbox;
  children: Node[];
}

export interface Row {
  node: Node;
  lane: number;
  /** How it joins its parent: from above, from the lane to its left, or not at all. */
  joins: "above" | "left" | null;
  /** The lanes whose lines go on below this row. */
  onward: number[];
}

/** Deeper forks share the last lane. */
const MAX_LANE = 8;

/** Returns the roots. A deleted snapshot stays only where it links others. */
export function familiesOf(snapshots: Snapshot[], sandboxes: Sandbox[]): Node[] {
  const nodes = new Map<string, Node>();
  for (const snapshot of [...snapshots].sort((a, b) => a.createdAt - b.createdAt)) {
    const { id: key, sourceSandboxName: name = "", createdAt: at } = snapshot;
    nodes.set(key, { key, name, at, snapshot, children: [] });
  }
  for (const sandbox of sandboxes) {
    const { name, createdAt: at, currentSnapshotId = "" } = sandbox;
    const base = nodes.get(currentSnapshotId);
    if (base?.name === name) base.sandbox = sandbox;
    else base?.children.push({ key: name, name, at, sandbox, children: [] });
  }
  const roots: Node[] = [];
  for (const node of [...nodes.values()].reverse()) {
    if (node.snapshot?.status === "deleted" && node.children.length === 0) continue;
    (nodes.get(node.snapshot?.parentId ?? "")?.children ?? roots).push(node);
  }
  return roots;
}

/** A family's rows, oldest first. It keeps its own stack, since a chain may be thousands long. */
export function rowsOf(root: Node): Row[] {
  const rows: Row[] = [];
  const waiting: Row[] = [{ node: root, lane: 0, joins: null, onward: [] }];
  for (let row = waiting.pop(); row; row = waiting.pop()) {
    const { node, lane, onward: passing } = row;
    const children = [...node.children].sort((a, b) => b.at - a.at);
    const heir = children.find((child) => child.snapshot && child.name === node.name);
    const forks = children.filter((child) => child !== heir);
    rows.push({ ...row, onward: children.length ? [...new Set([...passing, lane])] : passing });
    if (heir) waiting.push({ node: heir, lane, joins: "above", onward: passing });
    forks.forEach((fork, index) => {
      const onward = heir || index > 0 ? [...new Set([...passing, lane])] : passing;
      const joins = lane < MAX_LANE ? "left" : "above";
      waiting.push({ node: fork, lane: Math.min(lane + 1, MAX_LANE), joins, onward });
    });
  }
  return rows;
}
