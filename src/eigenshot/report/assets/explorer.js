// Any column against any other, and one shot's image, reconstruction and residual.

const floats = (text) => new Float32Array(Uint8Array.from(atob(text), (sign) => sign.charCodeAt(0)).buffer);

function explore(data) {
  const { columns } = data.explorer;
  const [across, up] = ["across", "up"].map((id) => document.getElementById(id));
  const place = document.getElementById("scatter");
  const values = ([, column]) => (column.floats ? Array.from(floats(column.floats), (value) => value + column.base) : column.list);
  for (const menu of [across, up]) menu.replaceChildren(...columns.map(([name], index) => new Option(name, index)));
  across.value = columns.length - 1;

  const plot = () => {
    const [x, y] = [columns[across.value], columns[up.value]];
    const shots = data.files.map((_, shot) => shot);
    const series = [{ kind: "points", name: "", x: values(x), y: values(y), error: null, shots }];
    attach(place, { title: `${y[0]} against ${x[0]}`, labels: [x[0], y[0]], series }, data);
  };
  across.onchange = up.onchange = () => (plot(), place.redraw());
  plot();

  const viewer = document.getElementById("viewer");
  const close = () => {
    [viewer.hidden, data.chosen] = [true, undefined];
    viewer.from?.redraw();
  };
  viewer.querySelector("button").onclick = close;
  document.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (viewer.hidden || event.target.matches("select")) return;
    if (event.key === "Escape") close();
    if (step) showShot((data.chosen + step + data.files.length) % data.files.length, data, viewer.from);
  };
  for (const table of document.querySelectorAll("table")) {
    for (const row of table.querySelector("th")?.textContent === "Shot" ? table.tBodies[0].rows : []) {
      Object.assign(row, { className: "shot", onclick: () => showShot(Number(row.cells[0].textContent), data) });
    }
  }
}

// `from` is the chart in which the shot was chosen. It stays in view, with the shot marked.
function showShot(shot, data, from) {
  const viewer = document.getElementById("viewer");
  const images = data.explorer?.images;
  if (!images) return;
  const before = viewer.from;
  Object.assign(viewer, { hidden: false, from });
  data.chosen = shot;
  new Set([before, from]).forEach((place) => place?.redraw());
  from?.scrollIntoView({ block: "nearest" });
  const missing = images.scales[shot] === null;
  viewer.querySelector("h3").textContent = `Shot ${shot}: ${data.files[shot]}${missing ? " gave no image" : ""} (← and → for others)`;
  viewer.querySelector(".views").style.visibility = missing ? "hidden" : "";
  if (missing) return;
  const { shape, step, scales } = images;
  const size = shape[0] * shape[1];
  images.levels ??= atob(images.residuals);
  const [components, weights] = [floats(images.components), floats(images.weights)];
  const count = components.length / size;
  const rebuilt = floats(images.mean);
  for (let mode = 0; mode < count; mode++) {
    for (let pixel = 0; pixel < size; pixel++) rebuilt[pixel] += weights[shot * count + mode] * components[mode * size + pixel];
  }
  const left = rebuilt.map((_, pixel) => ((images.levels.charCodeAt(shot * size + pixel) - 127) / 127) * scales[shot]);
  const image = rebuilt.map((value, pixel) => value + left[pixel]);
  const range = [Math.min(...image), Math.max(...image)];
  const views = [[image, range, false], [rebuilt, range, false], [left, [-scales[shot], scales[shot]], true]];

  viewer.querySelectorAll(".plot").forEach((place, index) => {
    const [flat, limits, signed] = views[index];
    const values = Array.from({ length: shape[0] }, (_, row) => Array.from(flat.subarray(row * shape[1], (row + 1) * shape[1])));
    attach(place, { title: `shot ${shot}`, values, limits, signed, step }, data);
    place.redraw();
  });
}
