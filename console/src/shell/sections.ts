// The console's top-level screens. Each is given the parts of the address after its own.
import type { FunctionComponent } from "preact";
import { Activity } from "../screens/activity";
import { Hosts } from "../screens/admin/hosts";
import { Projects } from "../screens/admin/projects";
import { Drives } from "../screens/drives";
import { Images } from "../screens/images";
import { Sandboxes } from "../screens/sandboxes/sandboxes";
import { Secrets } from "../screens/secrets";
import { Snapshots } from "../screens/snapshots/snapshots";
import { Usage } from "../screens/usage/usage";
import type { IconName } from "../ui/icon";

export interface Section {
  title: string;
  icon: IconName;
  /** The key that leads there after "g". */
  key: string;
  Screen: FunctionComponent<{ parts: string[] }>;
}

const sandboxes: Section = { title: "Sandboxes", icon: "box", key: "s", Screen: Sandboxes };
const usage: Section = { title: "Usage", icon: "bars", key: "u", Screen: Usage };

export const TENANT_SECTIONS: Section[] = [
  sandboxes,
  { title: "Snapshots", icon: "tree", key: "n", Screen: Snapshots },
  { title: "Images", icon: "layers", key: "i", Screen: Images },
  { title: "Drives", icon: "drive", key: "d", Screen: Drives },
  { title: "Secrets", icon: "key", key: "e", Screen: Secrets },
  usage,
  { title: "Activity", icon: "clock", key: "a", Screen: Activity },
];

export const ADMIN_SECTIONS: Section[] = [
  { title: "Projects", icon: "folder", key: "p", Screen: Projects },
  sandboxes,
  usage,
  { title: "Hosts", icon: "server", key: "h", Screen: Hosts },
];

export const partOf = (section: Section): string => section.title.toLowerCase();
