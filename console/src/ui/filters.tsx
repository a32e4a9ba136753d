// Controls whose state is in the address, so that it survives a reload and the Back button.
import { setQuery, useRoute } from "../state/route";
import { Icon } from "./icon";

export function Search({ label }: { label: string }) {
  const { query } = useRoute();
  return (
    <label class="search">
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        spellcheck={false}
        value={query.q ?? ""}
        onInput={(event) => setQuery({ q: event.currentTarget.value, page: undefined })}
      />
      <kbd aria-hidden="true">/</kbd>
    </label>
  );
}

/** Returns a test for whether some texts have, between them, every word of the search. */
export function matcher(search = ""): (...texts: (string | undefined)[]) => boolean {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  return (...texts) => {
    const all = words.length ? texts.join("\n").toLowerCase() : "";
    return words.every((word) => all.includes(word));
  };
}

interface ChoiceProps {
  name: string;
  label: string;
  /** The option whose value is empty is the default. */
  options: { value: string; label: string; note?: string }[];
}

export function Choice({ name, label, options }: ChoiceProps) {
  const chosen = useRoute().query[name] ?? "";
  return (
    <div class="choice" role="group" aria-label={label}>
      {options.map((option) => (
        <button
          key={option.value}
          aria-pressed={option.value === chosen}
          onClick={() => setQuery({ [name]: option.value, page: undefined })}
        >
          {option.label} {option.note && <span class="note">{option.note}</span>}
        </button>
      ))}
    </div>
  );
}

export function Select({ name, label, options }: ChoiceProps) {
  return (
    <select
      aria-label={label}
      value={useRoute().query[name] ?? ""}
      onChange={(event) => setQuery({ [name]: event.currentTarget.value, page: undefined })}
    >
      {options.map((option) => (
        <option key={option.value} value={option.value}>
          {option.label}
        </option>
      ))}
    </select>
  );
}
