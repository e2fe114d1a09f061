// Ask the server for news, and draw the page again when there is any.

const PATIENCE = 5000; // ms, after which a request counts as hung
const ask = async (path) => (await fetch(path, { signal: AbortSignal.timeout(PATIENCE) })).json();
const keyOf = (place) => `${place.closest("[id]").id} ${place.closest("figure").firstChild.textContent}`;

function replacePage(body, data) {
  const page = document.getElementById("page");
  const old = new Map([...page.querySelectorAll(".plot")].map((place) => [keyOf(place), place]));
  // What is at the top of the window stays there, however much comes or goes above it.
  const anchor = scrollY > 0 && [...page.querySelectorAll("section[id], article[id]")].find((part) => part.getBoundingClientRect().top >= 0);
  const top = anchor && anchor.getBoundingClientRect().top;
  page.replaceChildren(document.createRange().createContextualFragment(body));
  // Each plot goes back to its own place, with its zoom and its hidden traces.
  for (const place of page.querySelectorAll(".plot")) {
    const key = keyOf(place);
    if (old.has(key)) place.replaceWith(old.get(key));
    old.delete(key);
  }
  old.forEach((place) => Plotly.purge(place));
  if (anchor) scrollBy(0, (document.getElementById(anchor.id)?.getBoundingClientRect().top ?? top) - top);
  show(data);
}

function ago(seconds) {
  if (seconds === null) return "No shot yet";
  const [count, unit] = seconds < 100 ? [seconds, "s"] : seconds < 6000 ? [seconds / 60, "min"] : [seconds / 3600, "h"];
  return `Last shot ${Math.round(count)} ${unit} ago`;
}

async function follow(shown) {
  let [text, lost] = ["No answer from the watch: these values are old", true];
  try {
    const { shots, analysed, alerts, seconds_since_last: seconds } = await ask("latest");
    const state = JSON.stringify([shots, analysed, alerts]);
    if (state !== shown) {
      const { body, data } = await ask("page");
      replacePage(body, data);
      shown = state;
    }
    [text, lost, document.title] = [ago(seconds), false, `${shots} shots · eigenshot`];
  } catch {
    document.title = "No answer · eigenshot";
  }
  Object.assign(document.getElementById("status"), { textContent: text, className: lost ? "lost" : "" });
  setTimeout(follow, 700, shown);
}

document.documentElement.classList.add("live");
follow(null);
