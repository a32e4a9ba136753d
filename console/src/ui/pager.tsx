import { useState } from "preact/hooks";
import { setQuery, useRoute } from "../state/route";
import { count } from "./format";

const PAGE_ROWS = 50;

export interface Paging {
  /** Counted from 1. */
  page: number;
  turnTo: (page: number) => void;
}

/** Starts on the page of the row at `index`. */
export function useOwnPaging(index = 0): Paging {
  const [page, turnTo] = useState(Math.floor(Math.max(0, index) / PAGE_ROWS) + 1);
  return { page, turnTo };
}

/** For a screen's one main list, whose page is in the address. */
export function useAddressPaging(): Paging {
  const page = Math.floor(Number(useRoute().query.page)) || 1;
  return { page, turnTo: (next) => setQuery({ page: next > 1 ? next : undefined }) };
}

/** Returns one page of the rows, and the buttons that lead to the others. */
export function paginate<T>(rows: T[], { page: wanted, turnTo }: Paging) {
  const pages = Math.max(1, Math.ceil(rows.length / PAGE_ROWS));
  const page = Math.min(Math.max(1, wanted), pages);
  const start = (page - 1) * PAGE_ROWS;
  const shown = rows.slice(start, start + PAGE_ROWS);
  const button = (label: string, to: number) => (
    <button
      aria-disabled={to < 1 || to > pages}
      onClick={(event) => {
        if (to < 1 || to > pages) return;
        turnTo(to);
        event.currentTarget.closest(".paged")?.scrollIntoView({ block: "start" });
      }}
    >
      {label}
    </button>
  );
  const pager = pages > 1 && (
    <nav class="pager" aria-label="Pages">
      <span class="muted" aria-live="polite">
        {count(start + 1)}–{count(start + shown.length)} of {count(rows.length)}
      </span>
      {button("Previous", page - 1)}
      {button("Next", page + 1)}
    </nav>
  );
  return { shown, pager };
}
