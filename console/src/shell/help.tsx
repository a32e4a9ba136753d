import type { Identity } from "../api/types";
import { Dialog } from "../ui/dialog";
import { Guest } from "../ui/guest";
import { Facts } from "../ui/page";
import { Time } from "../ui/values";
import type { Section } from "./sections";

export function Legend() {
  return (
    <p class="legend muted">
      <Guest>Guest's word</Guest> is marked like this. All else is the host's own record or
      measurement.
    </p>
  );
}

interface Props {
  identity: Identity;
  sections: Section[];
  onClose: () => void;
}

export function Help({ identity, sections, onClose }: Props) {
  const shortcuts = [
    ["Search", "/"],
    ["Next and previous row", "j k"],
    ...sections.map(({ title, key }) => [`Go to ${title}`, `g ${key}`]),
    ["This help", "?"],
  ] as [string, string][];
  const keys = (names: string) => names.split(" ").map((name) => <kbd key={name}>{name}</kbd>);
  return (
    <Dialog title="Help" onClose={onClose}>
      <div class="shortcuts">
        <Facts of={Object.fromEntries(shortcuts.map(([what, names]) => [what, keys(names)]))} />
      </div>
      <Legend />
      <div class="actions">
        <button onClick={onClose}>Close</button>
        <p class="muted">
          Firsthand {identity.version}. This sign-in ends <Time at={identity.expiresAt} />.{" "}
          <a href="licences.txt" target="_blank" rel="noopener noreferrer">
            Licences
          </a>
        </p>
      </div>
    </Dialog>
  );
}
