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
    return draw(place, { labels: [x[0], y[0]], log: false, series }, data);
  };
  across.onchange = up.onchange = plot;
  whenSeen([place], plot);
}

function showShot(shot, data) {
  const viewer = document.getElementById("viewer");
  const images = data.explorer?.images;
  if (!images || images.scales[shot] === null) return;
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

  viewer.hidden = false;
  viewer.querySelector("h3").textContent = `Shot ${shot}: ${data.files[shot]}`;
  viewer.querySelectorAll(".plot").forEach((place, index) => {
    const [flat, limits, signed] = views[index];
    const values = Array.from({ length: shape[0] }, (_, row) => Array.from(flat.subarray(row * shape[1], (row + 1) * shape[1])));
    draw(place, { values, limits, signed, step, marks: [] }, data);
  });
}
