"use strict";

const PAPER = { "--card": "#fff", "--ink": "#1b2029", "--rule": "#dde1e7", "--zero": "#f7f7f7" };
const NARROW = 1e-4; // of its middle: a narrower axis is counted from a round offset
const dark = matchMedia("(prefers-color-scheme: dark)");

// Plotly reads tags in labels and templates in hover text, and users' names must stay text.
const plain = (text) => String(text).replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const tick = (value) => (typeof value === "string" ? plain(value) : value);
const onScreen = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

function frame(labels, themed) {
  const axis = (label) => ({
    title: { text: plain(label), standoff: 4 },
    gridcolor: themed("--rule"),
    zeroline: false,
    automargin: true,
    exponentformat: "e",
    minexponent: 5,
  });
  return {
    xaxis: axis(labels[0]),
    yaxis: axis(labels[1]),
    margin: { l: 45, r: 10, t: 22, b: 38 },
    font: { color: themed("--ink"), size: 12, family: "system-ui, sans-serif" },
    paper_bgcolor: themed("--card"),
    plot_bgcolor: themed("--card"),
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "closest",
    uirevision: labels.join(), // zoom, tools and hidden traces outlast a redraw
  };
}

function decode({ bytes, shape: [rows, columns], limits: [low, high] }) {
  const levels = Uint8Array.from(atob(bytes), (sign) => sign.charCodeAt(0));
  const value = (level) => (level === 255 ? null : low + (level * (high - low)) / 254);
  return Array.from({ length: rows }, (_, row) => Array.from(levels.subarray(row * columns, (row + 1) * columns), value));
}

function picture(figure, _, themed) {
  const { step, limits, signed, pixel, unit = "", marks = [], outlines = [], corner = [0, 0] } = figure;
  const [scale, z] = [pixel ?? 1, figure.values ?? decode(figure)];
  const layout = { ...frame(pixel ? ["µm", "µm"] : ["column", "row"], themed), showlegend: false };
  const span = (axis, count) => [corner[axis] - 0.5, corner[axis] + count * step - 0.5].map((edge) => edge * scale);
  Object.assign(layout.xaxis, { showgrid: false, constrain: "domain", range: span(1, z[0].length) });
  // A profile, or a strip, is stretched to be seen.
  const square = z.length > z[0].length / 12 && { scaleanchor: "x" };
  Object.assign(layout.yaxis, { showgrid: false, constrain: "domain", range: span(0, z.length).reverse(), ...square });
  const label = (y, x, text, more) => ({ x: x * scale, y: y * scale, text: plain(text), showarrow: false, font: { color: "#fff" }, ...more });
  layout.annotations = marks.map((mark) => label(...mark));
  const lines = outlines.map(({ points: [rows, columns], label: text, colour, dashed }) => {
    const top = rows.indexOf(Math.min(...rows.filter((row) => row !== null)));
    if (text && top >= 0) layout.annotations.push(label(rows[top], columns[top], text, { yanchor: "bottom", borderpad: 0 }));
    const scaled = (values) => values.map((value) => (value === null ? null : value * scale));
    const line = { color: colour, width: dashed ? 1 : 1.6, dash: dashed ? "dot" : "solid" };
    return { x: scaled(columns), y: scaled(rows), mode: "lines", line, hoverinfo: "skip" };
  });
  const ends = themed("--zero") === PAPER["--zero"] ? ["#053061", "#67001f"] : ["#bfe3ff", "#ffd0bd"];
  const heatmap = {
    type: "heatmap", z, zmin: limits[0], zmax: limits[1], dx: step * scale, dy: step * scale,
    x0: (corner[1] + (step - 1) / 2) * scale, y0: (corner[0] + (step - 1) / 2) * scale,
    colorscale: signed ? [[0, ends[0]], [0.25, "#4393c3"], [0.5, themed("--zero")], [0.75, "#d6604d"], [1, ends[1]]] : "Viridis",
    colorbar: { thickness: 9, len: 0.8, outlinewidth: 0, exponentformat: "e", title: { text: plain(unit) } },
    hovertemplate: "%{y}, %{x}: %{z:.3g}<extra></extra>",
  };
  return [[heatmap, ...lines], layout];
}

function offsetOf(series) {
  const values = series.flatMap(({ x }) => x).filter((value) => value !== null);
  if (!values.length || values.some((value) => typeof value !== "number")) return 0;
  const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));
  if (high === low || high - low > NARROW * Math.abs(low)) return 0;
  const round = 10 ** Math.floor(Math.log10(high - low));
  return Number((Math.round((low + high) / 2 / round) * round).toPrecision(15));
}

function chart({ labels, log, logX, series, marks = [], rows = [] }, { colours, files, chosen }, themed) {
  const offset = offsetOf(series);
  const thinned = series.some(({ kind }) => kind === "band") ? " (thinned to a band)" : "";
  const layout = { ...frame([labels[0] + (offset ? ` − ${offset}` : "") + thinned, labels[1]], themed), barmode: "overlay", bargap: 0.08 };
  layout.showlegend = series.length > 1 && !rows.length;
  const logarithmic = { type: "log", tickformat: "~g", minorloglabels: "complete", nticks: 5 };
  if (log) Object.assign(layout.yaxis, logarithmic);
  if (logX) Object.assign(layout.xaxis, logarithmic);
  if (rows.length) Object.assign(layout.yaxis, { tickvals: rows.map((_, row) => -row), ticktext: rows.map(plain), showgrid: false });
  layout.shapes = marks.map(([x, text]) => ({
    type: "line", x0: x - offset, x1: x - offset, yref: "paper", y0: 0, y1: 1, line: { color: themed("--ink"), dash: "dot", width: 1 },
    label: { text: plain(text), textposition: "end", textangle: 0, xanchor: "left", yanchor: "top" },
  }));
  const rings = [];
  const traces = series.map(({ kind, name, x, y, error, shots }, index) => {
    let color = colours[rows.length ? index % 2 : index % colours.length];
    if (themed("--card").trim() !== PAPER["--card"] && color === colours[0]) color = "#3d9be0"; // to be seen on dark
    x = x.map((value) => (offset && value !== null ? value - offset : tick(value)));
    if (kind === "band") {
      const edge = (side) => y.map((middle, place) => middle + side * error[place]);
      const outline = { x: [...x, ...x.toReversed()], y: [...edge(1), ...edge(-1).reverse()] };
      return { ...outline, mode: "lines", fill: "toself", fillcolor: color, line: { color, width: 0.5 }, hoverinfo: "skip" };
    }
    const place = shots?.indexOf(chosen) ?? -1;
    if (place >= 0) rings.push({ x: x[place], y: tick(y[place]) });
    return {
      x,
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
  const marker = { symbol: "circle-open", size: 16, color: themed("--ink"), line: { width: 2 } };
  const ring = { name: "chosen", x: rings.map(({ x }) => x), y: rings.map(({ y }) => y), mode: "markers", marker, showlegend: false, hoverinfo: "skip" };
  return [rings.length ? [...traces, ring] : traces, layout];
}

function download(place) {
  const [data, layout] = place.build((name) => PAPER[name]);
  const heading = place.closest("article")?.querySelector("h3 span")?.textContent;
  const title = [place.owner.name, heading, place.figure.title].filter(Boolean).join(" · ");
  Object.assign(layout, { title: { text: plain(title), font: { size: 14 } }, margin: { l: 60, r: 20, t: 70, b: 50 } });
  const filename = title.replace(/[^\p{L}\p{N}_]+/gu, "-").replace(/^-|-$/g, "");
  return Plotly.downloadImage({ data, layout }, { format: "svg", filename, width: 720, height: 450 });
}

const CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [[{ name: "Save as SVG", icon: Plotly.Icons.camera, click: download }, "zoom2d", "pan2d", "resetScale2d"]],
};

function attach(place, figure, data) {
  place.build = (themed) => (figure.series ? chart : picture)(figure, data, themed);
  Object.assign(place, { figure, owner: data, redraw: () => draw(place) });
}

async function draw(place) {
  await Plotly.react(place, ...place.build(onScreen), CONFIG);
  place.removeAllListeners?.("plotly_click");
  place.on?.("plotly_click", ({ points: [{ customdata }] }) => customdata === undefined || showShot(customdata, place.owner, place));
}

const redrawAll = () => document.querySelectorAll(".js-plotly-plot").forEach((place) => place.redraw());

// The command that drops the ticked sources.
function offerCommand(data) {
  const [boxes, code] = [[...document.querySelectorAll(".drop")], document.getElementById("command")];
  const update = () => {
    const ticked = boxes.filter((box) => box.checked).map((box) => box.value);
    Object.assign(code, { hidden: !ticked.length, textContent: `${data.command} --drop ${ticked}` });
  };
  boxes.forEach((box) => (box.onchange = update));
  update();
}

let watching;

// Figures are drawn as they come into view, so that a long report opens at once.
function show(data) {
  watching?.disconnect();
  watching = new IntersectionObserver(async (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watching.unobserve(target);
      target.redraw();
      await new Promise((resume) => setTimeout(resume)); // each shows before the next is drawn
    }
  }, { rootMargin: "200px" });
  document.querySelectorAll(".figures .plot").forEach((place, index) => attach(place, data.figures[index], data));
  if (data.explorer) explore(data);
  document.querySelectorAll(".figures .plot, #scatter").forEach((place) => watching.observe(place));
  offerCommand(data);
}

dark.addEventListener("change", redrawAll);

// A link into a folded section opens it.
addEventListener("hashchange", () => {
  const folded = document.getElementById(location.hash.slice(1))?.closest("details");
  if (folded) folded.open = true;
});

let folded = [];

addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  folded.forEach((details) => (details.open = true));
  document.documentElement.classList.add("paper");
  for (const place of document.querySelectorAll(".figures .plot, #scatter")) {
    Plotly.purge(place); // its size is another now
    place.redraw();
  }
});

addEventListener("afterprint", () => {
  folded.forEach((details) => (details.open = false));
  document.documentElement.classList.remove("paper");
  dispatchEvent(new Event("resize"));
  redrawAll();
});
