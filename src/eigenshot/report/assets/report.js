"use strict";

const DIVERGING = [[0, "#053061"], [0.25, "#4393c3"], [0.5, "#f7f7f7"], [0.75, "#d6604d"], [1, "#67001f"]];
const CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  toImageButtonOptions: { format: "svg", filename: "eigenshot" },
};
const dark = matchMedia("(prefers-color-scheme: dark)");

// Plotly reads tags in labels and templates in hover text, and users' names must stay text.
const plain = (text) => String(text).replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const tick = (value) => (typeof value === "string" ? plain(value) : value);
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

function frame(labels) {
  const axis = (label) => ({
    title: { text: plain(label), standoff: 4 },
    gridcolor: themed("--rule"),
    zeroline: false,
    automargin: true,
    exponentformat: "e",
  });
  return {
    xaxis: axis(labels[0]),
    yaxis: axis(labels[1]),
    margin: { l: 45, r: 10, t: 22, b: 38 },
    font: { color: themed("--ink"), size: 11, family: "system-ui, sans-serif" },
    paper_bgcolor: themed("--card"),
    plot_bgcolor: themed("--card"),
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "closest",
  };
}

function decode({ bytes, shape: [rows, columns], limits: [low, high] }) {
  const levels = Uint8Array.from(atob(bytes), (sign) => sign.charCodeAt(0));
  const value = (level) => (level === 255 ? null : low + (level * (high - low)) / 254);
  return Array.from({ length: rows }, (_, row) => Array.from(levels.subarray(row * columns, (row + 1) * columns), value));
}

function picture(figure) {
  const { step, limits, signed, marks } = figure;
  const layout = frame(["column", "row"]);
  Object.assign(layout.xaxis, { showgrid: false, constrain: "domain" });
  Object.assign(layout.yaxis, { showgrid: false, constrain: "domain", scaleanchor: "x", autorange: "reversed" });
  layout.annotations = marks.map(([y, x, text]) => ({
    x, y, text: plain(text), showarrow: false, font: { color: "#000" }, bgcolor: "rgba(255,255,255,0.8)",
  }));
  const heatmap = {
    type: "heatmap", z: figure.values ?? decode(figure), zmin: limits[0], zmax: limits[1],
    x0: (step - 1) / 2, y0: (step - 1) / 2, dx: step, dy: step,
    colorscale: signed ? DIVERGING : "Viridis",
    colorbar: { thickness: 9, len: 0.8, outlinewidth: 0, exponentformat: "e" },
    hovertemplate: "row %{y}, column %{x}: %{z:.3g}<extra></extra>",
  };
  return [[heatmap], layout];
}

function chart({ labels, log, series }, { colours, files }) {
  const layout = { ...frame(labels), showlegend: series.length > 1, barmode: "overlay", bargap: 0.08 };
  if (log) Object.assign(layout.yaxis, { type: "log", tickformat: "~g", minorloglabels: "complete", nticks: 5 });
  const traces = series.map(({ kind, name, x, y, error, shots }, index) => {
    const color = colours[index % colours.length];
    return {
      x: x.map(tick),
      y: y.map(tick),
      name: plain(name),
      showlegend: Boolean(name),
      type: kind === "bars" ? "bar" : "scatter",
      mode: kind === "line" ? "lines" : "markers",
      marker: { color, size: x.length > 300 ? 3.5 : 6 },
      line: { color, width: 1.5 },
      error_y: { array: error ?? [], visible: Boolean(error), color, thickness: 1, width: 0 },
      customdata: shots ?? undefined,
      text: shots?.map((shot) => plain(files[shot] ?? `sample ${shot}`)),
      hovertemplate: `${shots ? "%{text}<br>" : ""}%{x}, %{y:.4g}<extra></extra>`,
    };
  });
  return [traces, layout];
}

async function draw(place, figure, data) {
  place.redraw = () => Plotly.react(place, ...(figure.series ? chart(figure, data) : picture(figure)), CONFIG);
  await place.redraw();
  place.removeAllListeners?.("plotly_click");
  place.on?.("plotly_click", ({ points: [{ customdata }] }) => customdata === undefined || showShot(customdata, data));
}

// Figures are drawn as they come into view, so that a long report opens at once.
function whenSeen(places, act) {
  const observer = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      observer.unobserve(target);
      act(target, places.indexOf(target));
    }
  }, { rootMargin: "200px" });
  places.forEach((place) => observer.observe(place));
  return observer;
}

let watching;

function show(data) {
  watching?.disconnect();
  watching = whenSeen([...document.querySelectorAll("section .figures .plot")], (place, index) => draw(place, data.figures[index], data));
  if (data.explorer) explore(data);
}

dark.addEventListener("change", () => document.querySelectorAll(".plot").forEach((place) => place.redraw?.()));
