// The colour of each sample, the choice of what it shows, and its legend.

import { data, MISSING, withShades } from "data.js";
import { byId, element, help, key } from "dom.js";
import { change, state, watch } from "state.js";
import { appearances } from "clusters.js";

// ColorBrewer's YlGnBu. It darkens steadily, and so suits all kinds of colour vision.
const RAMP = ["#e3ebb0", "#7fcdbb", "#41b6c4", "#1d91c0", "#253494", "#081d58"];
const SHADES = Array.from({ length: MISSING }, (_, code) => blend(code / (MISSING - 1)));

function blend(share) {
  const place = share * (RAMP.length - 1);
  const [from, to] = [RAMP[Math.floor(place)], RAMP[Math.ceil(place)]];
  const channel = (at) => {
    const [start, end] = [from, to].map((colour) => parseInt(colour.slice(at, at + 2), 16));
    return Math.round(start + (end - start) * (place % 1));
  };
  return `rgb(${[1, 3, 5].map(channel)})`;
}

export function sampleColours() {
  if (!state.colouring) {
    const shown = appearances();
    return state.level.ofSample.map((cluster) => shown.get(cluster)?.colour ?? data.grey);
  }
  const palette = state.colouring.colours ?? SHADES;
  return Array.from(state.colouring.codes, (code) => palette[code] ?? data.grey);
}

const choices = [null, ...data.colourings];
const menu = byId("colouring");
menu.onchange = () => change({ colouring: choices[menu.selectedIndex] });

/** A feature stays in the menu once it has been shown. */
export async function colourByFeature(feature) {
  const isListed = (choice) => choice?.place === feature.place;
  const colouring = await withShades(feature);
  if (!choices.some(isListed)) choices.push(colouring);
  change({ colouring: choices.find(isListed) });
}

function legend({ name, note, codes, ends, levels, colours }) {
  const entry = (colour, text) => element("span", {}, key(colour), text);
  const style = `background:linear-gradient(to right,${RAMP})`;
  return [
    element("b", {}, name),
    ...levels?.map((level, code) => entry(colours[code], level)) ??
      [ends[0], element("span", { className: "ramp", style }), ends[1]],
    codes.includes(MISSING) && entry(data.grey, "missing"),
    note && help(note, "span"),
  ].filter(Boolean);
}

watch(["colouring"], () => {
  for (const choice of choices.slice(menu.length)) menu.add(new Option(choice?.name ?? "Cluster"));
  menu.selectedIndex = choices.indexOf(state.colouring);
  byId("legend").replaceChildren(...state.colouring ? legend(state.colouring) : []);
});
