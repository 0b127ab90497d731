"use strict";
const byId = (id) => document.getElementById(id);

// Strings among the children become text, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function whenChanged(ids, update) {
  if (!byId(ids[0])) return;
  ids.forEach((id) => byId(id).addEventListener("change", update));
  // After Back, the browser restores the menus once this script has run, and fires no change event.
  addEventListener("pageshow", () => setTimeout(() => update()));
  update();
}

whenChanged(["first", "second", "every-metric"], () => {
  const pair = JSON.parse(byId("comparisons").textContent)[`${byId("first").value},${byId("second").value}`];
  const tests = pair ? [...pair.headline, ...(byId("every-metric").checked ? pair.others : [])] : [];
  byId("verdict").replaceChildren(...tests.map(([metric, ...cells]) => {
    const className = cells.at(-1).replace(" ", "-");
    return element("tr", { className }, element("th", {}, metric), ...cells.map((text) => element("td", {}, text)));
  }));
  byId("pair-notice").hidden = Boolean(pair) && !pair.across_tracks;
  byId("pair-notice").textContent = pair
    ? "These two are in different tracks, which may use different data."
    : "Choose two different rows that were scored on the same images.";
});

// In MLflow's frame the page has no address of its own for a link to lead to.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    if (window.top !== window) event.preventDefault();
    byId(link.getAttribute("href").slice(1)).scrollIntoView();
  });
}

// MLflow shows the page in a frame that may not download, so the links become plain file names.
if (window.top !== window && byId("exports")) {
  byId("exports").querySelectorAll("a").forEach((link) => link.replaceWith(element("code", {}, link.textContent)));
  byId("framed").hidden = false;
}
