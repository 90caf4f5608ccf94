// The side panel: the chosen cluster or samples, the samples that have names, and the questions.

import { data, features, sampleTitle } from "data.js";
import { button, byId, counted, element, help, key } from "dom.js";
import { chooseSamples, state, watch } from "state.js";
import { setName, typed } from "answers.js";
import { appearances } from "clusters.js";
import { colourByFeature } from "colours.js";
import { nameField } from "naming.js";

const heading = (text) => element("h3", {}, text);
const list = (items) =>
  element("ul", { className: "facts" }, ...items.map((item) => element("li", {}, item)));

/** What the tooltip and the panel say of a sample, below its title. */
export function sampleFacts(sample) {
  const cluster = appearances().get(state.level.ofSample[sample]);
  const place = cluster
    ? [key(cluster.colour), `Cluster ${cluster.name}, confidence ${data.confidence[sample]}`]
    : [key(data.grey), "No cluster"];
  const groups = data.colourings.filter((own) => own.levels && own === state.colouring);
  return [
    element("p", {}, ...place),
    ...groups.map((own) => help(`${own.name}: ${own.levels[own.codes[sample]] ?? "missing"}`)),
    help(data.lines[sample]),
  ];
}

export function sampleButton(sample) {
  const line = element("span", { className: "help short" }, data.lines[sample]);
  const title = element("b", {}, sampleTitle(sample));
  return button("plain", () => chooseSamples([sample]), title, line);
}

function markerButton([view, column, name, effect]) {
  const feature = features.find((each) => each.view === view && each.column === column);
  const made = button("", () => colourByFeature(feature), name);
  return Object.assign(made, { disabled: !feature, title: `Effect size ${effect}. Colour by it.` });
}

function clusterPanel(cluster) {
  const { label, colour, size, profile, markers, typical, level } = data.clusters[cluster];
  const share = (size / data.nSamples).toLocaleString("en", {
    style: "percent",
    maximumSignificantDigits: 2,
  });
  const against = level === data.k ? "" : ", against its siblings";
  const chips = (direction, sign) => {
    const chosen = markers.filter(([, , , effect]) => Math.sign(effect) === sign);
    return [...Map.groupBy(chosen, ([view]) => view)].flatMap(([view, own]) => [
      heading(`${direction} in ${view}${against}`),
      element("div", { className: "chips" }, ...own.map(markerButton)),
    ]);
  };
  return [
    element("h2", {}, key(colour), `Cluster ${label}`),
    help(`${counted(size, "sample")}, ${share} of all`),
    ...profile.length ? [heading("Against the other samples"), list(profile)] : [],
    ...chips("Raised", 1),
    heading("Typical samples"),
    list(typical.map(sampleButton)),
    ...chips("Lowered", -1),
  ];
}

function samplePanel(sample) {
  const title = sampleTitle(sample);
  const field = nameField("samples", [sample], `Name of ${title}`);
  return [element("h2", {}, title), ...sampleFacts(sample), field];
}

function selectionPanel(chosen) {
  const shown = appearances();
  const groups = Map.groupBy(chosen, (sample) => shown.get(state.level.ofSample[sample])?.name);
  const counts = [...groups].sort((a, b) => b[1].length - a[1].length).slice(0, 6);
  return [
    element("h2", {}, counted(chosen.length, "sample")),
    help(
      counts.map(([name, own]) =>
        `${own.length.toLocaleString("en")} in ${name ? `cluster ${name}` : "none"}`
      ).join(", "),
    ),
    nameField("samples", chosen, "Name of the chosen samples"),
    list(chosen.slice(0, 3).map(sampleButton)),
  ];
}

function namedGroup([name, own]) {
  const count = help(` ${counted(own.length, "sample")}`, "span");
  const remove = button("", () => setName("samples", own, ""), "Remove");
  remove.ariaLabel = `Remove the name ${name}`;
  return element("li", {}, button("plain", () => chooseSamples(own), name, count), remove);
}

function question(sample) {
  const field = nameField("samples", [sample], `Answer for ${sampleTitle(sample)}`);
  return element("li", {}, sampleButton(sample), field);
}

const panel = byId("details");
const welcome = [...panel.children];
watch(["cluster", "samples"], () => {
  const { cluster, samples } = state;
  const hadFocus = panel.contains(document.activeElement);
  if (cluster !== null) panel.replaceChildren(...clusterPanel(cluster));
  else if (samples.length === 1) panel.replaceChildren(...samplePanel(samples[0]));
  else panel.replaceChildren(...samples.length ? selectionPanel(samples) : welcome);
  if (hadFocus) panel.focus();
  if (!byId("questions").contains(document.activeElement)) panel.parentElement.scrollTop = 0;
});

watch(["answers"], () => {
  const named = Object.keys(typed.samples).map(Number);
  // Answers to questions stand in their own list, which must not move while one is typed.
  const groups = [...Map.groupBy(named, (sample) => typed.samples[sample].trim())]
    .filter(([, own]) => own.some((sample) => !data.questions.includes(sample)));
  byId("named").hidden = !groups.length;
  byId("named-list").replaceChildren(...groups.map(namedGroup));
});

byId("questions").hidden = !data.questions.length;
byId("question-list").append(...data.questions.map(question));
