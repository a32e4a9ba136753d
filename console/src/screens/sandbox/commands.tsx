import { useRef } from "preact/hooks";
import { call, get, path } from "../../api/client";
import type { Command, Session } from "../../api/types";
import { SAMPLE_MS, useResource } from "../../state/resource";
import { href, useRoute } from "../../state/route";
import { Action } from "../../ui/action";
import { bytes, clock, count, duration, localTime, MIB, plural } from "../../ui/format";
import { Reported } from "../../ui/guest";
import { Icon } from "../../ui/icon";
import { Facts } from "../../ui/page";
import { paginate, useOwnPaging } from "../../ui/pager";
import { Empty, Loaded, Notice } from "../../ui/states";
import { Text } from "../../ui/text";
import { Code, Status } from "../../ui/values";
import { Output } from "./output";

const SIGKILL = 9;
const MAX_LINE_IN_LIST = 200;
const MAX_LINE = 16_384;
const ENDINGS: Record<string, string> = {
  memory: "out of memory",
  timeout: "timed out",
  kill: "killed",
  stop: "ended by a stop",
};

const isRunning = (command: Command) => command.exitCode === null && !command.lost;

function quote(word: string): string {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word;
  if (word.includes("'") && !/["$`\\!]/.test(word)) return `"${word}"`;
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/** The command as it would be typed in a shell, cut to a length. */
function lineOf({ name, args }: Command, most: number): string {
  const line = [name, ...args.slice(0, most)].map(quote).join(" ");
  return line.length > most ? `${line.slice(0, most)}…` : line;
}

function Ending({ of: command }: { of: Command }) {
  const { exitCode, terminatedBy, oomKills, lost } = command;
  if (exitCode === null) return <Status of={lost ? "lost" : "running"} />;
  const cause = terminatedBy && (ENDINGS[terminatedBy] ?? terminatedBy);
  return (
    <span class="chips">
      <Reported by={command} field="exitCode">
        exit {exitCode}
      </Reported>
      {oomKills ? (
        <span class="chip bad">
          <Icon name="warning" /> out of memory
        </span>
      ) : (
        cause && (
          <Reported by={command} field="terminatedBy">
            <span class="cause">{cause}</span>
          </Reported>
        )
      )}
    </span>
  );
}

/** The kills are the host's own count. Whether one ended this command may be the guest's word. */
function MemoryNotice({ command, session }: { command: Command; session: Session }) {
  if (!command.oomKills) return null;
  return (
    <Notice tone="bad">
      <strong>Out of memory.</strong> While this command ran, the host's kernel killed{" "}
      {plural(command.oomKills, "process", "processes")} in the sandbox, which has{" "}
      {bytes(session.memory * MIB)}.{" "}
      {command.terminatedBy === "memory" && (
        <Reported by={command} field="terminatedBy">
          That ended the command.
        </Reported>
      )}
    </Notice>
  );
}

function Chosen(props: { command: Command; session: Session; onEnd: () => void }) {
  const { command, session, onEnd } = props;
  const route = path`/v2/sandboxes/sessions/${session.id}/cmd/${command.id}`;
  const kill = async () => {
    await call("POST", `${route}/kill`, { body: { signal: SIGKILL } });
    return "Killed the command.";
  };
  const ask = { title: "Kill this command?", body: <p>All that it has started ends too.</p> };
  return (
    <div class="stack">
      <section class="card" aria-label="Command">
        <header>
          <pre class="command-line">
            <Text of={lineOf(command, MAX_LINE)} lines />
          </pre>
          {isRunning(command) && <Action label="Kill" tone="danger" run={kill} ask={ask} />}
        </header>
        <div class="in-a-row">
          <Facts
            of={{
              Result: <Ending of={command} />,
              Started: localTime(command.startedAt),
              // The host's clock ran until the guest said that the command had ended.
              Took: command.durationMs !== undefined && (
                <Reported by={command} field="exitCode">
                  {duration(command.durationMs)}
                </Reported>
              ),
              Directory: <Code of={command.cwd} />,
            }}
          />
        </div>
      </section>
      <MemoryNotice {...{ command, session }} />
      {command.outputTruncated && <Notice>The host cut this output at its limit.</Notice>}
      <Output route={`${route}/logs`} onEnd={onEnd} />
    </div>
  );
}

interface Props {
  name: string;
  session: Session;
  /** The id of the command to show; by default the newest. */
  chosen?: string;
}

export function Commands({ name, session, chosen }: Props) {
  type Reply = { commands: Command[]; total?: number };
  const route = path`/v2/sandboxes/sessions/${session.id}/cmd`;
  const every = session.status === "stopped" ? undefined : SAMPLE_MS / 2;
  const resource = useResource(route, (signal) => get<Reply>(route, signal), { every });
  const { query } = useRoute();
  const paging = useOwnPaging();
  // A new command must not take the place of the one that is being read.
  const first = useRef<string>(undefined);

  const draw = ({ commands, total = 0 }: Reply) => {
    const newest = commands.at(-1);
    if (!newest) {
      return (
        <Empty
          icon="prompt"
          title="No commands in this session"
          command={`firsthand exec ${name} -- ls`}
        >
          Each command is listed here with its output, which can be followed as it comes.
        </Empty>
      );
    }
    first.current ??= newest.id;
    const command = commands.find(({ id }) => id === (chosen ?? first.current)) ?? newest;
    const { shown, pager } = paginate([...commands].reverse(), paging);
    return (
      <div class="split commands">
        <div class="card flush paged">
          <ol class="picker" aria-label="Commands">
            {shown.map((it) => (
              <li key={it.id} data-row>
                <a
                  href={href(["sandboxes", name, "commands", it.id], query)}
                  aria-current={it === command ? "true" : undefined}
                >
                  <Code of={lineOf(it, MAX_LINE_IN_LIST)} />
                  <Ending of={it} />
                  <span class="muted number">{clock(it.startedAt)}</span>
                </a>
              </li>
            ))}
          </ol>
          {pager}
          {total > commands.length && (
            <p class="muted padded">
              These are the latest {count(commands.length)} of {count(total)}.
            </p>
          )}
        </div>
        <Chosen key={command.id} {...{ command, session }} onEnd={resource.reload} />
      </div>
    );
  };
  return <Loaded from={resource}>{draw}</Loaded>;
}
