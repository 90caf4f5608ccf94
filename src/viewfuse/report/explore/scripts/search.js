// Find a feature by its name, and a sample by its ID or its text.

import { data, features, nFeaturesInData, samples } from "data.js";
import { button, byId, counted, element, help } from "dom.js";
import { colourByFeature } from "colours.js";
import { sampleButton } from "details.js";

const MAX_MATCHES = 6; // of each kind
const field = byId("search");
const matches = byId("matches");

/** Equal names first, then those that start with the query, then those that hold it. */
function ranked(items, nameOf, query) {
  const rank = (item) => {
    const name = nameOf(item).toLowerCase();
    return [name === query, name.startsWith(query), name.includes(query)].indexOf(true);
  };
  const byRank = Map.groupBy(items, rank);
  return [0, 1, 2].map((rank) => byRank.get(rank) ?? []);
}

function featureButton(feature) {
  const name = element("b", {}, feature.name);
  return button("plain", () => colourByFeature(feature), name, help(` ${feature.view}`, "span"));
}

function nothingFound() {
  const part = (held, all, thing) =>
    held < all ? `${held.toLocaleString("en")} of the ${counted(all, thing)}` : "";
  const limits = [
    part(samples.length, data.nSamples, "sample"),
    part(features.length, nFeaturesInData, "feature"),
  ].filter(Boolean);
  return help(`No match.${limits.length ? ` This page holds ${limits.join(" and ")}.` : ""}`);
}

function search(query) {
  const [sameFeatures, ...likeFeatures] = ranked(features, (feature) => feature.name, query);
  const [sameIds, ...likeIds] = ranked(samples, (sample) => data.ids[sample], query);
  const byText = samples.filter((sample) => data.lines[sample].toLowerCase().includes(query));
  const others = [...new Set([...likeIds.flat(), ...byText])].filter((at) => !sameIds.includes(at));
  const found = [
    ...sameIds.map(sampleButton),
    ...[...sameFeatures, ...likeFeatures.flat()].slice(0, MAX_MATCHES).map(featureButton),
    ...others.slice(0, MAX_MATCHES).map(sampleButton),
  ];
  return found.length ? found : [nothingFound()];
}

field.oninput = () => {
  const query = field.value.trim().toLowerCase();
  matches.replaceChildren(...query ? search(query) : []);
};
matches.onclick = () => {
  field.focus();
  field.select();
  matches.replaceChildren();
};
field.parentElement.onkeydown = (event) => {
  const stops = [field, ...matches.querySelectorAll("button")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  } else if (event.key === "Enter" && event.target === field) stops[1]?.click();
};
