// A bar for each day of the period, up to today, so that a table that has gone quiet shows its gap.

/** `byDay` maps a date to its value. The arrow keys move along the bars, and a line above them gives the value. */
function dayChart(title, overview, byDay, marked = new Set()) {
  const today = instant(`${overview.now.slice(0, 10)} 00:00:00`);
  const days = Array.from({ length: overview.days + 1 }, (_, index) =>
    new Date(today - (overview.days - index) * DAY).toISOString().slice(0, 10),
  );
  const highest = Math.max(0, ...days.map((day) => byDay.get(day) ?? 0));
  const readout = h("span.readout", { role: "status" });
  const bars = days.map((day, index) => {
    const value = byDay.get(day);
    const bar = value > 0 && h("i", { style: { height: `${(100 * value) / highest}%` } });
    return h(marked.has(day) ? "span.marked" : "span", { onpointerenter: () => choose(index) }, bar);
  });
  let chosen = Math.max(0, days.findLastIndex((day) => byDay.has(day) || marked.has(day)));

  function choose(index) {
    bars[chosen].classList.remove("chosen");
    chosen = Math.min(Math.max(index, 0), days.length - 1);
    bars[chosen].classList.add("chosen");
    const day = days[chosen];
    readout.textContent = `${day}: ${byDay.has(day) ? number(byDay.get(day)) : "none"}${marked.has(day) ? ", and a run failed" : ""}`;
  }

  const move = (event) => {
    const index = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: days.length }[event.key];
    if (index === undefined) return;
    event.preventDefault();
    choose(index);
  };
  choose(chosen);
  const plot = { tabindex: 0, role: "group", "aria-label": `${title}. Use the left and right arrow keys.`, onkeydown: move };
  return h(
    "figure.chart",
    null,
    h("figcaption", null, h("span", null, title), readout),
    h("div.peak", null, number(highest)),
    h("div.plot", plot, bars),
    h("div.axis", null, h("span", null, days[0]), h("span", null, days.at(-1))),
  );
}

const sumsByDay = (rows, dayOf, key) => new Map([...groupBy(rows, dayOf)].map(([day, own]) => [day, sum(own, key)]));
