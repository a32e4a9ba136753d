import { get, getList } from "../api/client";
import type { Build, Image } from "../api/types";
import { SAMPLE_MS, SLOW_MS, useResource } from "../state/resource";
import { href } from "../state/route";
import { bytes, duration, shortChecksum } from "../ui/format";
import { Listing } from "../ui/listing";
import { Page } from "../ui/page";
import { Empty } from "../ui/states";
import type { Column } from "../ui/table";
import { Text } from "../ui/text";
import { Chips, Code, NONE, SnapshotLink, Status, Time } from "../ui/values";

const MAX_BUILDS = 1000;

const IMAGE_COLUMNS: Column<Image>[] = [
  { title: "Name", sortBy: ({ name }) => name, cell: ({ name }) => <Text of={name} /> },
  { title: "Owner", cell: ({ snapshotId }) => (snapshotId ? "This project" : "The operator") },
  { title: "Snapshot", cell: ({ snapshotId: id }) => (id ? <SnapshotLink id={id} /> : NONE) },
  { title: "Checksum", cell: ({ checksum }) => <Code of={shortChecksum(checksum)} /> },
  { title: "User", cell: ({ config }) => (config?.user ? <Text of={config.user} /> : NONE) },
  { title: "Disk", class: "number", sortBy: (it) => it.diskSize, cell: (it) => bytes(it.diskSize) },
  {
    title: "Created",
    class: "number",
    sortBy: ({ createdAt }) => createdAt,
    cell: ({ createdAt }) => <Time at={createdAt} />,
  },
];

const BUILD_COLUMNS: Column<Build>[] = [
  { title: "Name", sortBy: ({ name }) => name, cell: ({ name }) => <Text of={name} /> },
  { title: "Status", sortBy: ({ status }) => status, cell: (it) => <Status of={it.status} /> },
  { title: "Kind", sortBy: ({ kind }) => kind, cell: ({ kind }) => kind },
  { title: "Images", cell: ({ images }) => (images.length ? <Chips of={images} /> : NONE) },
  {
    title: "Took",
    class: "number",
    cell: ({ status, createdAt, updatedAt }) =>
      ["ready", "failed"].includes(status) ? duration(updatedAt - createdAt) : NONE,
  },
  {
    title: "Started",
    class: "number",
    sortBy: ({ createdAt }) => createdAt,
    cell: ({ createdAt }) => <Time at={createdAt} />,
  },
];

async function loadImages(signal: AbortSignal) {
  const [own, shared] = await Promise.all([
    getList<Image>("/v1/images", "images", signal, { sortOrder: "asc" }),
    get<{ images: Image[] }>("/v1/images/shared", signal),
  ]);
  return { items: [...own.items, ...shared.images], more: own.more };
}

function ImageList() {
  return (
    <Listing
      noun="images"
      from={useResource("images", loadImages, { every: SLOW_MS })}
      columns={IMAGE_COLUMNS}
      keyOf={({ id, name }) => `${id} ${name}`}
      textsOf={({ name, checksum }) => [name, checksum]}
      empty={
        <Empty icon="layers" title="No images yet" command="firsthand image build app .">
          A sandbox starts from an image: one of the operator's, or one that this project has built.
        </Empty>
      }
    />
  );
}

function BuildList() {
  const load = (signal: AbortSignal) =>
    getList<Build>("/v1/builds", "builds", signal, {}, MAX_BUILDS);
  return (
    <Listing
      noun="builds"
      from={useResource("builds", load, { every: SAMPLE_MS })}
      columns={BUILD_COLUMNS}
      keyOf={({ id }) => id}
      textsOf={({ name, status, images }) => [name, status, ...images]}
      empty={
        <Empty icon="layers" title="No builds yet" command="firsthand image build app .">
          Dockerfile builds, pulls and template builds are listed here.
        </Empty>
      }
    />
  );
}

export function Images({ parts: [tab] }: { parts: string[] }) {
  const showsBuilds = tab === "builds";
  return (
    <Page title="Images" summary="The disks that new sandboxes start from.">
      <nav class="tabs" aria-label="Images and builds">
        <a href={href(["images"])} aria-current={showsBuilds ? undefined : "page"}>
          Images
        </a>
        <a href={href(["images", "builds"])} aria-current={showsBuilds ? "page" : undefined}>
          Builds
        </a>
      </nav>
      {showsBuilds ? <BuildList /> : <ImageList />}
    </Page>
  );
}
