// The one look of the guest's word: a dashed outline, a speech bubble and a label for screen
// readers. Nothing else in the console has a dashed outline.
import type { ComponentChildren } from "preact";
import type { Labelled } from "../api/types";
import { Icon } from "./icon";

const MEANING = "The guest's word. The host passes it on, and does not vouch for it.";

interface Props {
  children: ComponentChildren;
  /** Makes it a panel with this heading, in place of a phrase. */
  panel?: string;
  tools?: ComponentChildren;
}

export function Guest({ children, panel, tools }: Props) {
  if (!panel) {
    return (
      <span class="guest" title={MEANING}>
        <Icon name="speech" />
        <span class="unseen">guest-reported: </span>
        <span class="said">{children}</span>
      </span>
    );
  }
  return (
    <section class="guest guest-panel" aria-label={`${panel}, guest-reported`}>
      <header>
        <h2>{panel}</h2>
        <span class="guest-label" title={MEANING}>
          <Icon name="speech" /> Guest's word
        </span>
        <span class="tools">{tools}</span>
      </header>
      {children}
    </section>
  );
}

/** Marks its children if the API lists `field` in the object's `guestReported`. */
export function Reported(props: { by: Labelled; field: string; children: ComponentChildren }) {
  const { by, field, children } = props;
  return by.guestReported.includes(field) ? <Guest>{children}</Guest> : <>{children}</>;
}
