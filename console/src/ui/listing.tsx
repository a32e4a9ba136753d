import type { ComponentChildren } from "preact";
import type { List } from "../api/client";
import type { Resource } from "../state/resource";
import { setQuery, useRoute } from "../state/route";
import { matcher, Search } from "./filters";
import { count } from "./format";
import { Empty, Loaded } from "./states";
import { Table, type Column } from "./table";

export function NoMatch() {
  const clear = () => setQuery({ q: undefined, status: undefined, project: undefined });
  return (
    <Empty
      icon="search"
      title="Nothing matches"
      action={<button onClick={clear}>Show all</button>}
    />
  );
}

export function MoreExist({ list }: { list: List<unknown> }) {
  return list.more ? (
    <span class="muted">Only the first {count(list.items.length)} are loaded.</span>
  ) : null;
}

interface Props<T> {
  /** What the rows are, in the plural. */
  noun: string;
  from: Resource<List<T>>;
  columns: Column<T>[];
  keyOf: (row: T, index: number) => string | number;
  textsOf: (row: T) => (string | undefined)[];
  empty: ComponentChildren;
}

/** A screen's main list, with its search and all its states. */
export function Listing<T>({ noun, from, columns, keyOf, textsOf, empty }: Props<T>) {
  const matches = matcher(useRoute().query.q);
  const draw = (list: List<T>) => {
    if (list.items.length === 0) return empty;
    const rows = list.items.filter((row) => matches(...textsOf(row)));
    return (
      <>
        <div class="toolbar">
          <Search label={`Search ${noun}`} />
          <MoreExist list={list} />
        </div>
        {rows.length ? <Table main label={noun} {...{ columns, rows, keyOf }} /> : <NoMatch />}
      </>
    );
  };
  return <Loaded from={from}>{draw}</Loaded>;
}
