// Lists that can be searched, sorted and paged. TanStack Table keeps the state, and this draws it.

/**
 * A column has a `title`, a `value` to sort and search by, and may have a `cell` to show in its place and a `kind`.
 * With `card`, each row is drawn by that function and not as a row of a table.
 */
function grid(label, rows, columns, { size = 10, card, nothing = "None in this period.", tools } = {}) {
  if (!rows.length && !tools) return empty(nothing);
  const texts = new Map();
  const textOf = (row) => {
    if (!texts.has(row)) texts.set(row, columns.map((column) => (column.text ?? column.value)(row) ?? "").join("\n").toLowerCase());
    return texts.get(row);
  };
  const model = TableCore.createTable({
    data: rows,
    columns: columns.map((column, index) => ({
      id: String(index),
      accessorFn: (row) => column.value(row) ?? undefined,
      sortUndefined: "last",
      sortDescFirst: column.kind === "number",
      sortingFn: column.kind === "number" ? "basic" : "alphanumeric",
    })),
    state: {},
    autoResetPageIndex: false,
    getColumnCanGlobalFilter: (column) => column.id === "0",
    globalFilterFn: (row, _, words) => words.split(/\s+/).every((word) => textOf(row.original).includes(word)),
    getCoreRowModel: TableCore.getCoreRowModel(),
    getFilteredRowModel: TableCore.getFilteredRowModel(),
    getSortedRowModel: TableCore.getSortedRowModel(),
    getPaginationRowModel: TableCore.getPaginationRowModel(),
  });
  let state = { ...model.initialState, pagination: { pageIndex: 0, pageSize: size } };
  const onStateChange = (change) => {
    state = change(state);
    draw();
  };

  const find = (event) => {
    model.setPageIndex(0);
    model.setGlobalFilter(event.target.value.trim().toLowerCase());
  };
  const search = h("input", { type: "search", placeholder: `Search ${label}`, "aria-label": `Search ${label}`, oninput: find });
  const heads = columns.map((column, index) => {
    const sort = () => {
      model.setPageIndex(0);
      model.getColumn(String(index)).toggleSorting();
    };
    return h(`th.${column.kind ?? "text"}`, { scope: "col" }, h("button", { type: "button", onclick: sort }, column.title));
  });
  const body = h(card ? "div.cards" : "tbody");
  const range = h("span.muted", { role: "status" });
  const turn = (text, onclick) => h("button", { type: "button", onclick }, text);
  const back = turn("Previous", () => model.getCanPreviousPage() && model.previousPage());
  const forward = turn("Next", () => model.getCanNextPage() && model.nextPage());
  const all = turn("Show all", () => model.setPagination({ pageIndex: 0, pageSize: rows.length }));
  const pager = h("div.pager", null, range, h("span", null, back, forward, all));

  function line(row) {
    const cell = (column) => {
      const value = column.value(row);
      const content = column.cell ? column.cell(row) : column.kind === "number" ? number(value) : value;
      return h(`td.${column.kind ?? "text"}`, { "data-label": column.title }, content === "" ? null : content);
    };
    return h("tr", null, columns.map(cell));
  }

  function draw() {
    model.setOptions((options) => ({ ...options, state, onStateChange }));
    const shown = model.getRowModel().rows;
    const found = model.getFilteredRowModel().rows.length;
    const first = state.pagination.pageIndex * state.pagination.pageSize;
    body.replaceChildren(...shown.map((row) => (card ?? line)(row.original)));
    heads.forEach((head, index) => {
      const order = { asc: "ascending", desc: "descending" }[model.getColumn(String(index)).getIsSorted()];
      head.setAttribute("aria-sort", order ?? "none");
    });
    range.textContent = found ? `${number(first + 1)}${DASH}${number(first + shown.length)} of ${number(found)}` : "Nothing matches.";
    // A disabled button would lose the keyboard's focus.
    back.setAttribute("aria-disabled", !model.getCanPreviousPage());
    forward.setAttribute("aria-disabled", !model.getCanNextPage());
    all.setAttribute("aria-disabled", shown.length === found);
    pager.lastChild.hidden = rows.length <= size;
    pager.hidden = rows.length <= size && found > 0;
  }

  draw();
  const list = card ? body : h("div.scroll", null, h("table", { "aria-label": label }, h("thead", null, h("tr", null, heads)), body));
  return h("div.grid", null, (tools || rows.length > 5) && h("div.tools", null, search, tools), list, pager);
}

const text = (title, key, more) => ({ title, value: (row) => row[key], ...more });
const count = (title, key, more) => text(title, key, { kind: "number", ...more });
const time = (title, key) => text(title, key, { kind: "time", cell: (row) => when(row[key]) });
const identifier = (title, key, more) => text(title, key, { kind: "id", ...more });
