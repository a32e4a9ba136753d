// The frames that screens are made of.
import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { escaped, Text } from "./text";

interface PageProps {
  title: string;
  parent?: { title: string; href: string };
  badge?: ComponentChildren;
  summary?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, parent, badge, summary, actions, children }: PageProps) {
  useEffect(() => {
    document.title = `${escaped(title)} · Firsthand`;
  }, [title]);
  return (
    <>
      <header class="page-head">
        <div>
          <div class="page-title">
            {parent && (
              <a class="parent" href={parent.href}>
                <Text of={parent.title} />
              </a>
            )}
            <h1>
              <Text of={title} />
            </h1>
            {badge}
          </div>
          {summary && <p class="muted">{summary}</p>}
        </div>
        {actions && <div class="actions">{actions}</div>}
      </header>
      {children}
    </>
  );
}

interface CardProps {
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, aside, children }: CardProps) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside && <span class="aside">{aside}</span>}
      </header>
      {children}
    </section>
  );
}

/** Names and values. A value that is false or missing is left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  const given = Object.entries(of).filter(([, value]) => value);
  return (
    <dl class="facts">
      {given.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
