const style = getComputedStyle(document.body);
const colour = (name) => style.getPropertyValue(name).trim();
for (const [name, figure] of Object.entries(JSON.parse(document.getElementById("figures").textContent))) {
  const font = { family: style.fontFamily, size: 12, color: colour("--soft") };
  const hoverlabel = { bgcolor: colour("--card"), bordercolor: colour("--line"), font };
  const layout = { ...figure.layout, font, hoverlabel };
  Plotly.newPlot(`chart-${name}`, figure.data, layout, { displayModeBar: false, responsive: true });
}
