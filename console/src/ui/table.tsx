// A table that sorts, and draws one page of its rows however many it has.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { setQuery, useRoute } from "../state/route";
import { naturalOrder } from "./format";
import { paginate, useAddressPaging, useOwnPaging } from "./pager";

export interface Column<T> {
  title: string;
  cell: (row: T) => ComponentChildren;
  /** Text sorts in natural order, and numbers from the largest. */
  sortBy?: (row: T) => string | number;
  /** "number" aligns right. "wide" and "widest" are left out of narrower windows. */
  class?: string;
}

interface Props<T> {
  label: string;
  columns: Column<T>[];
  rows: T[];
  keyOf: (row: T, index: number) => string | number;
  /** Keeps the order and the page in the address. A screen may have one such table. */
  main?: boolean;
  class?: string;
  /** Is told which rows are drawn. */
  watcher?: (shown: T[]) => ComponentChildren;
}

/** An order is a column's title, with "-" in front if it is reversed. */
function sorted<T>(rows: T[], columns: Column<T>[], order: string): T[] {
  const sortBy = columns.find(({ title }) => title === order.replace(/^-/, ""))?.sortBy;
  if (!sortBy) return rows;
  const sign = order.startsWith("-") ? -1 : 1;
  return [...rows].sort((one, other) => {
    const [a, b] = [sortBy(one), sortBy(other)];
    return sign * (typeof a === "string" ? naturalOrder(a, String(b)) : Number(b) - a);
  });
}

function Heading<T>(props: { of: Column<T>; sample?: T; order: string; sort(to: string): void }) {
  const { of: column, sample, order } = props;
  const { title, sortBy } = column;
  const isText = sample !== undefined && typeof sortBy?.(sample) === "string";
  const isChosen = order.replace(/^-/, "") === title;
  const direction = isText === (order === title) ? "ascending" : "descending";
  return (
    <th scope="col" class={column.class} aria-sort={isChosen ? direction : undefined}>
      {sortBy ? (
        <button onClick={() => props.sort(order === title ? `-${title}` : title)}>{title}</button>
      ) : (
        title
      )}
    </th>
  );
}

export function Table<T>({ label, columns, rows, keyOf, main, watcher, ...rest }: Props<T>) {
  const { query } = useRoute();
  const [ownOrder, setOwnOrder] = useState("");
  const [ownPaging, addressPaging] = [useOwnPaging(), useAddressPaging()];
  const order = main ? (query.sort ?? "") : ownOrder;
  const sort = main ? (to: string) => setQuery({ sort: to, page: undefined }) : setOwnOrder;
  const { shown, pager } = paginate(sorted(rows, columns, order), main ? addressPaging : ownPaging);
  return (
    <div class={`table paged ${rest.class ?? "stacking"}`}>
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <Heading key={column.title} of={column} sample={rows[0]} order={order} sort={sort} />
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((row, index) => (
            <tr key={keyOf(row, index)} data-row>
              {columns.map((column) => (
                <td key={column.title} class={column.class} data-title={column.title}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {pager}
      {watcher?.(shown)}
    </div>
  );
}
