"use strict";
const FIRST_PHOTOS = 8;
const byId = (id) => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const amount = (count, one, many) => `${count.toLocaleString("en", { maximumFractionDigits: 1 })} ${count === 1 ? one : many}`;

function whenChanged(ids, update) {
  if (!byId(ids[0])) return;
  ids.forEach((id) => byId(id).addEventListener("change", update));
  // After Back, the browser restores the menus once this script has run, and fires no change event.
  addEventListener("pageshow", () => setTimeout(update));
  update();
}

whenChanged(["first", "second", "every-metric"], () => {
  const pair = JSON.parse(byId("comparisons").textContent)[`${byId("first").value},${byId("second").value}`];
  const tests = pair ? [...pair.headline, ...(byId("every-metric").checked ? pair.others : [])] : [];
  byId("verdict").replaceChildren(...tests.map(([metric, ...cells]) => {
    const row = element("tr", { className: cells.at(-1).replace(" ", "-") });
    row.append(element("th", { textContent: metric }), ...cells.map((text) => element("td", { textContent: text })));
    return row;
  }));
  byId("pair-notice").hidden = Boolean(pair) && !pair.across_tracks;
  byId("pair-notice").textContent = pair
    ? "These two are in different tracks, which may use different data."
    : "Choose two different rows that were scored on the same images.";
});

// Of the whole split, whereas the photos are only examples.
function totalsText({ name, objects }, object) {
  const counted = objects.filter((counts) => !object || counts.object === object);
  const total = (key) => counted.reduce((sum, counts) => sum + counts[key], 0);
  const totals = [
    amount(total("hits"), "hit", "hits"),
    amount(total("positives") - total("hits"), "miss", "misses"),
    amount(total("false_alarms"), "false alarm", "false alarms"),
  ];
  return counted.length ? `${name}, on the whole split: ${totals.join(", ")}.` : "";
}

whenChanged(["object", "outcome", "model", "every-photo"], () => {
  const [object, outcome, model] = ["object", "outcome", "model"].map((id) => byId(id).value);
  const photos = [...byId("gallery").children];
  const matches = ([name, kind]) => (!object || name === object) && (!outcome || kind === outcome);
  const matching = photos.filter((photo) => !(object || outcome) || JSON.parse(photo.dataset.outcomes)[model].some(matches));
  const shown = byId("every-photo").checked ? matching : matching.slice(0, FIRST_PHOTOS);
  for (const photo of photos) {
    photo.hidden = !shown.includes(photo);
    photo.querySelectorAll(".caption").forEach((caption, index) => caption.classList.toggle("chosen", index === Number(model)));
  }
  byId("totals").textContent = totalsText(JSON.parse(byId("outcome-counts").textContent)[model], object);
  byId("count").textContent = `Examples shown: ${shown.length} of ${matching.length}.`;
  byId("more").hidden = matching.length <= FIRST_PHOTOS;
});

// MLflow shows the page in a frame that may not download, so the links become plain file names.
if (window.top !== window && byId("exports")) {
  byId("exports").querySelectorAll("a").forEach((link) => link.replaceWith(element("code", { textContent: link.textContent })));
  byId("framed").hidden = false;
}
