// Lineage. Dagre places the boxes and routes each arrow around the boxes that it has nothing to do with.

// Laying out more than this takes seconds, so it waits to be asked.
const DRAWN_AT_ONCE = 150;

/** Tables, views and other sources by name, each with its `sources` and `readers`. */
function lineageOf(overview) {
  const nodes = new Map();
  const add = (key, more) => {
    if (!nodes.has(key)) nodes.set(key, { name: key, sources: new Set(), readers: new Set(), ...more });
    return nodes.get(key);
  };
  const link = (reader, names) => {
    for (const source of names.map((name) => add(name)).filter((source) => source !== reader)) {
      reader.sources.add(source);
      source.readers.add(reader);
    }
  };
  // Runs record their sources without quotes.
  const tables = overview.tables.map((table) => add(table.parts.join("."), { name: table.name, table }));
  const views = Object.keys(overview.views).map((name) => add(name, { view: true }));
  for (const node of tables) link(node, node.table.sources);
  for (const node of views) link(node, overview.views[node.name] ?? []);
  return nodes;
}

/** The nodes that can be reached from one, the nearest first, each with its number of steps. */
function reach(start, next) {
  const steps = new Map([[start, 0]]);
  for (const [node, count] of steps) for (const other of next(node)) if (!steps.has(other)) steps.set(other, count + 1);
  return steps;
}

function box(node, current) {
  if (!node.table) {
    const parts = node.name.split(/(?<=[./])/).map((part) => [part, h("wbr")]);
    return h("div.node.source", null, h("span.kind", null, node.view ? "View" : "Source"), parts);
  }
  const attributes = { href: address({ table: node.name }), "aria-current": node === current };
  return h(`a.node.${node.table.state}`, attributes, h("span.kind", null, STATES[node.table.state]), tableName(node.table));
}

/** An arrow from the side of one box to the side of another. It runs level through each column, and bends between. */
function arrow(points, widths) {
  const way = Math.sign(points.at(-1).x - points[0].x);
  const side = (point, sign) => point.x + (sign * way * widths.get(Math.round(point.x))) / 2;
  const stops = points.filter((point) => widths.has(Math.round(point.x)));
  const steps = stops.slice(1).map((point, index) => {
    const [from, to] = [side(stops[index], 1), side(point, -1) - 7 * way];
    return `H${from} C${(from + to) / 2},${stops[index].y} ${(from + to) / 2},${point.y} ${to},${point.y}`;
  });
  const [x, y] = [side(stops.at(-1), -1), stops.at(-1).y];
  return [
    svg("path", { d: `M${side(stops[0], 1)},${stops[0].y} ${steps.join(" ")}` }),
    svg("polygon", { points: `${x},${y} ${x - 8 * way},${y - 4} ${x - 8 * way},${y + 4}` }),
  ];
}

function graph(nodes, current) {
  const boxes = new Map(nodes.map((node) => [node, box(node, current)]));
  const canvas = h("div.canvas", null, [...boxes.values()]);
  const frame = h("div.graph", { tabindex: 0, role: "group", "aria-label": "Lineage graph" }, canvas);

  function layOut() {
    const layout = new dagre.graphlib.Graph().setGraph({ rankdir: "LR", nodesep: 16, ranksep: 52, marginx: 6, marginy: 6 });
    const ids = new Map(nodes.map((node, index) => [node, `n${index}`]));
    for (const [node, element] of boxes) layout.setNode(ids.get(node), { width: element.offsetWidth, height: element.offsetHeight });
    for (const node of nodes) {
      for (const source of node.sources) if (ids.has(source)) layout.setEdge(ids.get(source), ids.get(node), { source, node });
    }
    dagre.layout(layout);
    const placeOf = (node) => layout.node(ids.get(node));
    const columns = groupBy(nodes.map(placeOf), (place) => Math.round(place.x));
    const widths = new Map([...columns].map(([x, places]) => [x, Math.max(...places.map((place) => place.width)) + 1]));
    for (const [node, element] of boxes) {
      const { x, y, height } = placeOf(node);
      const width = widths.get(Math.round(x));
      Object.assign(element.style, { left: `${x - width / 2}px`, top: `${y - height / 2}px`, width: `${width}px` });
    }
    const arrows = layout.edges().map((edge) => {
      const { points, source, node } = layout.edge(edge);
      const route = [placeOf(source), ...points.slice(1, -1), placeOf(node)];
      return svg("g", null, svg("title", null, `${source.name} → ${node.name}`), arrow(route, widths));
    });
    const { width, height } = layout.graph();
    canvas.prepend(svg("svg", { width, height }, arrows));
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const own = boxes.get(current);
    if (own) frame.scrollTo(own.offsetLeft - (frame.clientWidth - own.offsetWidth) / 2, own.offsetTop - frame.clientHeight / 2);
  }

  // The boxes have a size only once they are in the page.
  requestAnimationFrame(() => frame.isConnected && layOut());
  return frame;
}

function graphWhenAsked(nodes, current) {
  if (nodes.length <= DRAWN_AT_ONCE) return graph(nodes, current);
  const draw = () => {
    const drawn = graph(nodes, current);
    offer.replaceWith(drawn);
    drawn.focus();
  };
  const button = h("button", { type: "button", onclick: draw }, `Draw all ${number(nodes.length)} tables and sources`);
  const offer = h("p.empty", null, "This graph is large, and drawing it takes a while. ", button);
  return offer;
}

function lineageView(overview) {
  const groups = [];
  const placed = new Set();
  for (const start of overview.lineage.values()) {
    if (placed.has(start)) continue;
    const nodes = [...reach(start, (node) => [...node.sources, ...node.readers]).keys()];
    for (const node of nodes) placed.add(node);
    groups.push({ nodes, names: nodes.map((node) => node.name).join("\n") });
  }
  groups.sort((a, b) => b.nodes.length - a.nodes.length);
  const card = (group) => h("article.panel", null, graphWhenAsked(group.nodes));
  return [
    h("h2", null, "Lineage"),
    h("p.muted", null, "What each contract last read. Each group of connected tables is drawn apart."),
    grid("tables and sources", groups, [text("Names", "names")], { card, nothing: "Nothing has run yet." }),
  ];
}

function lineageSection(table, overview) {
  const start = overview.lineage.get(table.parts.join("."));
  const sides = { Upstream: reach(start, (node) => node.sources), Downstream: reach(start, (node) => node.readers) };
  const rows = Object.entries(sides).flatMap(([side, steps]) =>
    [...steps].slice(1).map(([node, count]) => ({ side, node, name: node.name, steps: count })),
  );
  const columns = [
    text("Name", "name", { kind: "wide", cell: ({ node }) => (node.table ? tableLink(node.table) : node.name) }),
    text("Side", "side"),
    { title: "State", value: ({ node }) => node.table?.state, cell: ({ node }) => node.table && badges(node.table) },
    count("Steps away", "steps"),
  ];
  const drawing = rows.length > 0 && graphWhenAsked([...new Set([start, ...rows.map((row) => row.node)])], start);
  return section("lineage", "Upstream and downstream", drawing, grid("lineage", rows, columns, { nothing: "No source is on record." }));
}
