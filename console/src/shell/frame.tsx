// What surrounds every screen of a sign-in.
import { useEffect, useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks";
import { asError, reachable } from "../api/client";
import type { Identity } from "../api/types";
import { followEvents } from "../state/changes";
import { href, useRoute } from "../state/route";
import { signOut, watchSignIn } from "../state/sign-in";
import { useStore } from "../state/store";
import { whileVisible } from "../state/visibility";
import { Icon } from "../ui/icon";
import { Page } from "../ui/page";
import { Empty, Failure, Notice } from "../ui/states";
import { Text } from "../ui/text";
import { Help, Legend } from "./help";
import { listenForKeys } from "./keys";
import { ADMIN_SECTIONS, partOf, TENANT_SECTIONS, type Section } from "./sections";

function Screen({ section, parts }: { section?: Section; parts: string[] }) {
  const [thrown, retry] = useErrorBoundary() as [unknown, () => void];
  if (thrown) return <Failure error={asError(thrown)} retry={retry} />;
  if (section) return <section.Screen parts={parts} />;
  return (
    <Page title="Not found">
      <Empty icon="search" title="This console has no such screen">
        <a href={href([])}>Go to the start</a>
      </Empty>
    </Page>
  );
}

function Brand({ identity }: { identity: Identity }) {
  return (
    <div class="brand">
      <img src="icon.svg" alt="" width="30" height="30" />
      <div>
        <strong>Firsthand</strong>
        <span class="muted clipped">
          <Text of={identity.project?.name ?? "All projects"} />
        </span>
      </div>
      {identity.readOnly && <span class="chip">Read-only</span>}
      {identity.admin && !identity.readOnly && <span class="chip">Admin</span>}
    </div>
  );
}

export function Frame({ identity }: { identity: Identity }) {
  const sections = identity.admin ? ADMIN_SECTIONS : TENANT_SECTIONS;
  const [first, ...parts] = useRoute().parts;
  const current = first ? sections.find((section) => partOf(section) === first) : sections[0];
  // A screen starts afresh when this changes. Picking a snapshot leaves the tree as it is.
  const place = current?.title === "Snapshots" ? first : `${first}/${parts[0]}`;
  const [showsHelp, setShowsHelp] = useState(false);
  const isReachable = useStore(reachable);
  const main = useRef<HTMLElement>(null);
  const lastPlace = useRef(place);

  useEffect(() => whileVisible(watchSignIn), []);
  useEffect(() => (identity.admin ? undefined : whileVisible(followEvents)), []);
  useLayoutEffect(() => listenForKeys(sections, () => setShowsHelp(true)), []);
  useLayoutEffect(() => {
    if (lastPlace.current !== place) main.current?.focus({ preventScroll: true });
    lastPlace.current = place;
    scrollTo(0, 0);
  }, [place]);

  return (
    <div class="frame">
      <button class="skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <aside class="sidebar">
        <Brand identity={identity} />
        <nav aria-label="Sections">
          {sections.map((section) => (
            <a
              key={section.title}
              href={href([partOf(section)])}
              aria-current={section === current ? "page" : undefined}
            >
              <Icon name={section.icon} />
              {section.title}
            </a>
          ))}
        </nav>
        {!identity.admin && <Legend />}
        <div class="account">
          <button class="quiet" onClick={() => setShowsHelp(true)}>
            Help
          </button>
          <button class="quiet" onClick={() => void signOut()}>
            Sign out
          </button>
        </div>
      </aside>
      <main ref={main} tabIndex={-1}>
        {!isReachable && (
          <div class="outage">
            <Notice tone="bad">
              <strong>The daemon cannot be reached.</strong> What you see may be out of date. The
              console keeps trying.
            </Notice>
          </div>
        )}
        <Screen key={place} section={current} parts={parts} />
      </main>
      {showsHelp && <Help {...{ identity, sections }} onClose={() => setShowsHelp(false)} />}
    </div>
  );
}
