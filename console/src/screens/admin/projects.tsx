import { getList, path } from "../../api/client";
import type { LiveSession, Project } from "../../api/types";
import { useLive } from "../../state/live";
import { SLOW_MS, useResource } from "../../state/resource";
import { href } from "../../state/route";
import { bytes, count, percent } from "../../ui/format";
import { Listing } from "../../ui/listing";
import { Page } from "../../ui/page";
import { Empty } from "../../ui/states";
import type { Column } from "../../ui/table";
import { Text } from "../../ui/text";
import { Time } from "../../ui/values";
import { Fleet } from "../sandboxes/sandboxes";
import { Quotas } from "../usage/quotas";
import { Inspection } from "./inspection";

const LOGGED = "Lists, inspections and stops show in the project's own activity.";

export function useProjects() {
  const load = (signal: AbortSignal) => getList<Project>("/operator/projects", "projects", signal);
  return useResource("projects", load, { every: SLOW_MS });
}

function columnsFor(sessions: Iterable<LiveSession>): Column<Project>[] {
  const idle = { running: 0, cpu: 0, memory: 0 };
  const loads = new Map<string, typeof idle>();
  const loadOf = (id: string) => loads.get(id) ?? idle;
  for (const { projectId, usage } of sessions) {
    const { running, cpu, memory } = loadOf(projectId);
    loads.set(projectId, {
      running: running + 1,
      cpu: cpu + (usage?.cpuPercent ?? 0),
      memory: memory + (usage?.memoryBytes ?? 0),
    });
  }
  const figure = (title: string, sortBy: (project: Project) => number, format = count) => ({
    title,
    class: "number",
    sortBy,
    cell: (project: Project) => format(sortBy(project)),
  });
  const link = ({ name }: Project) => (
    <a href={href(["projects", name])}>
      <Text of={name} />
    </a>
  );
  return [
    { title: "Name", sortBy: ({ name }) => name, cell: link },
    figure("Running", ({ id }) => loadOf(id).running),
    figure("Sandboxes", ({ sandboxes }) => sandboxes),
    figure("CPU", ({ id }) => loadOf(id).cpu, percent),
    figure("Memory", ({ id }) => loadOf(id).memory, bytes),
    figure("Stored", ({ storedBytes }) => storedBytes, bytes),
    { ...figure("Created", (it) => it.createdAt), cell: (it) => <Time at={it.createdAt} /> },
  ];
}

function ProjectList() {
  return (
    <Page title="Projects" summary="Every tenant of this installation, and what it uses now.">
      <Listing
        noun="projects"
        from={useProjects()}
        columns={columnsFor(useLive().data?.values() ?? [])}
        keyOf={({ id }) => id}
        textsOf={({ id, name }) => [id, name]}
        empty={
          <Empty icon="folder" title="No projects yet" command="firsthand project create acme" />
        }
      />
    </Page>
  );
}

export function Projects({ parts: [project, name] }: { parts: string[] }) {
  if (!project) return <ProjectList />;
  if (name) return <Inspection key={name} project={project} name={name} />;
  const usage = (
    <a class="button" href={href(["usage"], { project })}>
      Metered usage
    </a>
  );
  const parent = { title: "Projects", href: href(["projects"]) };
  return (
    <Page title={project} parent={parent} summary={LOGGED} actions={usage}>
      <Fleet project={project} />
      <Quotas route={path`/operator/projects/${project}`} />
    </Page>
  );
}
