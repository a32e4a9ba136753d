import { get, path } from "../../api/client";
import { download } from "../../api/download";
import type { MeterRow } from "../../api/types";
import { SLOW_MS, useResource } from "../../state/resource";
import { setQuery, useRoute } from "../../state/route";
import { useRights } from "../../state/sign-in";
import { notify } from "../../state/toasts";
import { Choice, Select } from "../../ui/filters";
import { utcTime } from "../../ui/format";
import { Page } from "../../ui/page";
import { Empty, Loaded } from "../../ui/states";
import { escaped } from "../../ui/text";
import { useProjects } from "../admin/projects";
import { Breakdown, Totals } from "./meter";
import { Quotas } from "./quotas";
import { spanOf, SPANS, type Span } from "./spans";

const dayOf = (at: number) => utcTime(at).slice(0, 10);

function Dates({ span }: { span: Span }) {
  const field = (name: string, label: string, at: number) => (
    <input
      type="date"
      aria-label={label}
      min="2020-01-01"
      defaultValue={dayOf(at)}
      onChange={({ currentTarget: it }) => it.validity.valid && setQuery({ [name]: it.value })}
    />
  );
  return (
    <>
      {field("from", "First day", span.from)}
      {field("to", "Last day", span.to - 1)}
    </>
  );
}

function ProjectPicker() {
  const names = useProjects().data?.items.map(({ name }) => name) ?? [];
  const options = names.map((name) => ({ value: name, label: escaped(name) }));
  options.unshift({ value: "", label: "All projects" });
  return <Select name="project" label="Project" options={options} />;
}

function TagField({ tag = "" }: { tag?: string }) {
  return (
    <input
      aria-label="Group by tag"
      placeholder="Group by tag, such as team"
      spellcheck={false}
      defaultValue={tag}
      onChange={(event) => setQuery({ tag: event.currentTarget.value.trim() })}
    />
  );
}

export function Usage() {
  const { admin } = useRights();
  const { query } = useRoute();
  const { tag } = query;
  const project = admin ? query.project : undefined;
  const route = admin ? "/operator/usage" : "/v1/usage";
  const byProject = admin && !project;
  const isGrouped = Boolean(tag) || byProject;

  /** The query for the table's rows, which is also what the CSV file has. */
  const tableQuery = ({ from, to, interval }: Span) =>
    isGrouped ? { from, to, project, tag } : { from, to, project, interval };
  const load = async (signal: AbortSignal) => {
    const span = spanOf(query, Date.now());
    const { from, to, interval } = span;
    type Reply = { rows: MeterRow[] };
    const [overTime, groups] = await Promise.all([
      get<Reply>(route, signal, { from, to, project, interval }),
      isGrouped ? get<Reply>(route, signal, tableQuery(span)) : undefined,
    ]);
    return { span, overTime: overTime.rows, rows: (groups ?? overTime).rows };
  };
  const meter = useResource(`usage ${JSON.stringify(query)}`, load, { every: SLOW_MS });
  const span = meter.data?.span ?? spanOf(query, Date.now());
  const save = () => {
    const name = `usage-${dayOf(span.from)}-to-${dayOf(span.to - 1)}.csv`;
    download(route, name, { ...tableQuery(span), format: "csv" }).catch(notify);
  };

  return (
    <Page
      title="Usage"
      summary="Metered by the host. vCPU and memory time are what was reserved. Times are in UTC."
      actions={<button onClick={save}>Download CSV</button>}
    >
      <div class="toolbar">
        <Choice name="span" label="Span" options={SPANS} />
        {query.span === "dates" && <Dates span={span} />}
        {admin && <ProjectPicker />}
        <TagField tag={tag} />
      </div>
      <Loaded from={meter}>
        {({ overTime, rows }) =>
          rows.length === 0 ? (
            <Empty icon="bars" title="No usage in this span">
              The meter runs while a sandbox runs, or a snapshot is stored.
            </Empty>
          ) : (
            <>
              <Totals rows={overTime} span={span} />
              <Breakdown {...{ rows, span, tag, byProject }} />
            </>
          )
        }
      </Loaded>
      {!byProject && (
        <Quotas route={project ? path`/operator/projects/${project}` : "/v1/project"} />
      )}
    </Page>
  );
}
