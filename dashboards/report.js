"use strict";
const byId = (id) => document.getElementById(id);

function whenChanged(ids, update) {
  if (!byId(ids[0])) return;
  ids.forEach((id) => byId(id).addEventListener("change", update));
  update();
}

whenChanged(["first", "second"], () => {
  const tests = JSON.parse(byId("comparisons").textContent)[`${byId("first").value},${byId("second").value}`];
  const signed = (value) => (value > 0 ? "+" : "") + value.toFixed(1);
  const lines = tests?.map(({ metric, difference, interval: [low, high], p }) => {
    const verdict = low > 0 ? "higher" : high < 0 ? "lower" : "within noise";
    return `${metric}: ${signed(difference)} (95% interval ${signed(low)} to ${signed(high)}, p = ${p.toFixed(3)}): ${verdict}`;
  }) ?? ["Choose two different rows that were scored on the same images."];
  byId("verdict").replaceChildren(...lines.map((text) => Object.assign(document.createElement("li"), { textContent: text })));
});

whenChanged(["object", "outcome", "model"], () => {
  const [object, outcome, model] = ["object", "outcome", "model"].map((id) => byId(id).value);
  const photos = [...byId("gallery").children];
  for (const photo of photos) {
    const matches = ([name, kind]) => (!object || name === object) && (!outcome || kind === outcome);
    photo.hidden = Boolean(object || outcome) && !JSON.parse(photo.dataset.outcomes)[model].some(matches);
  }
  byId("count").textContent = `${photos.filter((photo) => !photo.hidden).length} of ${photos.length} photos`;
});
