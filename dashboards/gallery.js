// Draws the gallery's photos that its menus ask for: one row's outcomes, or where each of two rows beats the other.
const gallery = JSON.parse(byId("gallery-content").textContent);
const amount = (count, one, many) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const spaced = (nodes) => nodes.flatMap((node) => [node, " "]);

function wordElement(word, share) {
  const span = element("span", { className: "word", title: `${Math.round(100 * share)}% copied` }, word);
  span.style.setProperty("--copied", share);
  return span;
}

function captionElement(photo, row, chosen, metric) {
  const { words, copied, outcomes, scores } = photo.captions[row];
  const text = copied ? words.map((word, index) => wordElement(word, copied[index])) : words;
  const badges = outcomes.map(([name, kind]) => element("span", { className: `badge ${kind.replace(" ", "-")}` }, `${kind}: ${name}`));
  if (metric) badges.unshift(element("span", { className: "badge score" }, `${gallery.titles[metric]} ${scores[metric].toFixed(1)}`));
  const description = element("dd", {}, ...spaced([...text, ...badges]));
  return element("div", { className: chosen ? "caption chosen" : "caption" }, element("dt", {}, gallery.models[row]), description);
}

function photoElement(photo, rows, chosenRow, metric) {
  const figure = element("figure", {}, element("figcaption", {}, photo.id));
  if (photo.image) figure.prepend(element("img", { alt: photo.references[0] ?? "", src: `data:image/jpeg;base64,${photo.image}` }));
  const list = element("dl", {}, ...rows.map((row) => captionElement(photo, row, row === chosenRow, metric)));
  if (photo.detected.length) {
    const text = ([name, score]) => `${name}\u00a0${score.toFixed(2)}`;
    const objects = photo.object_scores.flatMap((pair) => [element("b", {}, text(pair)), " · "]);
    const scores = element("dd", {}, ...objects, photo.detected.map(text).join(", "));
    list.append(element("div", { className: "detected" }, element("dt", {}, "Detector"), scores));
  }
  if (photo.references.length) {
    const references = element("dd", { className: "references" }, ...photo.references.map((text) => element("span", {}, text)));
    list.append(element("div", {}, element("dt", {}, "References"), references));
  }
  return element("article", {}, figure, list);
}

// The first few photos, and a button for the rest.
function examples(photos, atFirst, draw) {
  const list = element("div", { className: "examples" }, ...photos.slice(0, atFirst).map(draw));
  if (photos.length > atFirst) {
    const more = element("button", {}, `Show all ${photos.length} examples`);
    more.onclick = () => more.replaceWith(...photos.slice(atFirst).map(draw));
    list.append(more);
  }
  if (!photos.length) list.append(element("p", { className: "note" }, "The gallery has no such photo."));
  return list;
}

function showOutcomes(row, object, outcome) {
  const counted = gallery.counts[row].filter((counts) => !object || counts.object === object);
  const total = (key) => Math.round(10 * counted.reduce((sum, counts) => sum + counts[key], 0)) / 10;
  const totals = [
    amount(total("hits"), "hit", "hits"),
    amount(total("positives") - total("hits"), "miss", "misses"),
    amount(total("false_alarms"), "false alarm", "false alarms"),
  ];
  byId("totals").textContent = counted.length ? `${gallery.names[row]}, on the whole split: ${totals.join(", ")}.` : "";
  const matches = ([name, kind]) => (!object || name === object) && (!outcome || kind === outcome);
  const photos = gallery.photos.filter((photo) => !(object || outcome) || photo.captions[row].outcomes.some(matches));
  byId("gallery").replaceChildren(examples(photos, 8, (photo) => photoElement(photo, [...gallery.models.keys()], row)));
}

// By how much the winner's caption is ahead: in the metric, or in the objects that only the loser has wrong.
function lead(photo, winner, loser, metric, object) {
  const [ours, theirs] = [photo.captions[winner], photo.captions[loser]];
  if (metric) return gallery.directions[metric] * (ours.scores[metric] - theirs.scores[metric]);
  const errors = ({ outcomes }) => outcomes.filter(([name, kind]) => kind !== "hit" && (!object || name === object)).map(([name]) => name);
  return errors(theirs).filter((name) => !errors(ours).includes(name)).length;
}

function showWins(row, rival, metric, object) {
  const counts = [];
  const sides = [[row, rival], [rival, row]].flatMap(([winner, loser]) => {
    const wins = gallery.wins[`${winner},${loser}`];  // an earlier release's report has no counts
    if (wins) counts.push(metric ? wins.metrics[metric] : object ? new Map(Object.entries(wins.objects)).get(object) ?? 0 : wins.any_object);
    const ahead = (photo) => lead(photo, winner, loser, metric, object);
    const photos = gallery.photos.filter((photo) => ahead(photo) > 0).sort((one, other) => ahead(other) - ahead(one));
    const heading = element("h3", {}, `Where ${gallery.models[winner]} beats ${gallery.models[loser]}`);
    return element("div", { className: "side" }, heading, examples(photos, 4, (photo) => photoElement(photo, [row, rival], winner, metric)));
  });
  const how = metric ? `has the better ${gallery.titles[metric]}` : `alone is right about ${object || "an object"}`;
  byId("totals").textContent = counts.length
    ? `On the whole split, ${gallery.names[row]} ${how} in ${amount(counts[0], "image", "images")}, and ${gallery.names[rival]} in ${counts[1].toLocaleString("en")}.`
    : "";
  byId("gallery").replaceChildren(element("div", { className: "sides" }, ...sides));
}

whenChanged(["model", "rival", "measure", "object", "outcome"], (event) => {
  const [row, rival, metric, object, outcome] = ["model", "rival", "measure", "object", "outcome"].map((id) => byId(id).value);
  const compares = rival !== "" && rival !== row;
  const hasObjects = gallery.objects.length > 0;
  const offered = {
    rival: gallery.models.length > 1 && byId("measure").length > 0,
    measure: compares,
    object: hasObjects && !(compares && metric),
    outcome: hasObjects && !compares,
  };
  for (const [id, shown] of Object.entries(offered)) byId(id).parentElement.hidden = !shown;
  for (const option of byId("rival").options) option.hidden = option.value === row;
  if (compares) showWins(Number(row), Number(rival), metric, object);
  else showOutcomes(Number(row), object, outcome);
  // The menus follow the reader down the list, and the new list is to be read from its start.
  if (event) byId("gallery-top").scrollIntoView();
});
