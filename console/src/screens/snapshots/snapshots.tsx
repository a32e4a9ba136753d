import { getList, type List } from "../../api/client";
import type { Snapshot } from "../../api/types";
import { SLOW_MS, useResource } from "../../state/resource";
import { useRoute } from "../../state/route";
import { Search } from "../../ui/filters";
import { MoreExist } from "../../ui/listing";
import { Page } from "../../ui/page";
import { Empty, Loaded } from "../../ui/states";
import { useSandboxes } from "../sandboxes/fleet";
import { SnapshotDetail } from "./detail";
import { Tree } from "./tree";

export function Snapshots({ parts: [chosen] }: { parts: string[] }) {
  const { q } = useRoute().query;
  const sandboxes = useSandboxes().data?.items;
  const resource = useResource(
    "snapshots",
    (signal) => getList<Snapshot>("/v2/sandboxes/snapshots", "snapshots", signal),
    { every: SLOW_MS, on: ({ type }) => type.startsWith("snapshot") },
  );
  const draw = (list: List<Snapshot>) => {
    if (!chosen && list.items.every(({ status }) => status === "deleted")) {
      return (
        <Empty icon="tree" title="No snapshots yet" command="firsthand snapshot create my-sandbox">
          A snapshot is a saved disk, with a record that the host has signed. A persistent sandbox
          gets one each time it stops.
        </Empty>
      );
    }
    return (
      <div class={chosen ? "split snapshots" : undefined}>
        <div class="stack">
          <div class="toolbar">
            <Search label="Search sandboxes and ids" />
            <MoreExist list={list} />
          </div>
          <Tree key={q} snapshots={list.items} {...{ sandboxes, chosen }} />
        </div>
        {chosen && <SnapshotDetail key={chosen} id={chosen} sandboxes={sandboxes ?? []} />}
      </div>
    );
  };
  return (
    <Page title="Snapshots" summary="Each sandbox's history, and what was forked from it.">
      <Loaded from={resource}>{draw}</Loaded>
    </Page>
  );
}
