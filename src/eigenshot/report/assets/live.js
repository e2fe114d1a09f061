// Ask the server for news, and draw the page again when there is any.

async function follow(shown) {
  try {
    const { shots, analysed, alerts } = await (await fetch("latest")).json();
    const state = JSON.stringify([shots, analysed, alerts]);
    if (state !== shown) {
      const { body, data } = await (await fetch("page")).json();
      const old = [...document.querySelectorAll(".plot")];
      const fresh = document.createRange().createContextualFragment(body);
      // The old plots move into the new page, so that nothing flickers.
      fresh.querySelectorAll(".plot").forEach((place, index) => old.length && place.replaceWith(old.shift()));
      old.forEach((place) => Plotly.purge(place));
      document.getElementById("page").replaceChildren(fresh);
      show(data);
      shown = state;
    }
    document.title = `${shots} shots · eigenshot`;
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    document.title = "Stopped · eigenshot";
    document.querySelector("h1").textContent = "Stopped: the watch does not answer";
    shown = null;
  }
  setTimeout(follow, 700, shown);
}

follow(null);
