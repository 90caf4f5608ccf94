// The map, drawn by Plotly: dots, the names of the clusters, the tooltip and the lasso.

import { data, samples, sampleTitle } from "data.js";
import { byId, element } from "dom.js";
import { change, chooseSamples, state, watch } from "state.js";
import { appearances } from "clusters.js";
import { sampleColours } from "colours.js";
import { sampleFacts } from "details.js";

const { Plotly } = globalThis;
const INK = "#27303b";
const SVG_DOTS = 3000; // more are slow without WebGL
const MAX_NAMES = 80;
const NAME_RADIUS = 300; // positions run from 0 to 10,000
const plot = byId("map");
const tooltip = byId("tooltip");
const lasso = byId("lasso");
const isWebGl = samples.length > SVG_DOTS && document.createElement("canvas").getContext("webgl");
const type = isWebGl ? "scattergl" : "scatter";

let view = null; // the ranges of both axes, once the map has been moved
let places; // of the names, by cluster

/** A name stands on a wide cluster, and just above one that it would hide. */
function placeOfName(members) {
  const { x, y } = state.map;
  const median = (valueOf) => Float32Array.from(members, valueOf).sort()[members.length >> 1];
  const distanceFrom = (fromX, fromY) => (at) => Math.hypot(x[at] - fromX, y[at] - fromY);
  // A member, because the median of a cluster in two parts may lie between them.
  const offCentre = distanceFrom(median((at) => x[at]), median((at) => y[at]));
  const middle = members.reduce((best, at) => offCentre(at) < offCentre(best) ? at : best);
  const isSmall = median(distanceFrom(x[middle], y[middle])) < NAME_RADIUS;
  return { x: x[middle], y: y[middle], yshift: isSmall ? 18 : 0 };
}

function findPlaces() {
  const placed = samples.filter((at) => state.map.x[at] !== null && state.level.ofSample[at] >= 0);
  const groups = [...Map.groupBy(placed, (at) => state.level.ofSample[at])];
  const largest = groups.sort((a, b) => b[1].length - a[1].length).slice(0, MAX_NAMES);
  places = largest.map(([cluster, members]) => [cluster, placeOfName(members)]);
}

/** Plotly reads a few HTML tags in its text. */
function asPlotlyText(name) {
  const letters = [...name];
  const short = letters.length > 24 ? `${letters.slice(0, 23).join("")}…` : name;
  return short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function names() {
  const shown = appearances();
  return places.map(([cluster, place]) => ({
    ...place,
    text: asPlotlyText(shown.get(cluster).name),
    showarrow: false,
    bgcolor: "rgba(255,255,255,0.82)",
    font: { color: INK, size: places.length > 30 ? 10 : 13, weight: 700, family: "system-ui" },
  }));
}

function highlighted() {
  if (state.cluster === null) return state.samples.length > 1 ? state.samples : null;
  return samples.filter((at) => state.level.ofSample[at] === state.cluster);
}

function draw() {
  const { x, y, isTissue } = state.map;
  const room = Math.min(plot.clientWidth, plot.clientHeight) / Math.sqrt(samples.length);
  const size = Math.min(Math.max(room * (isTissue ? 0.85 : 0.55), 3), isTissue ? 16 : 10);
  const dots = {
    type,
    x,
    y,
    mode: "markers",
    hoverinfo: "none",
    marker: { color: sampleColours(), size },
    selectedpoints: highlighted(),
    unselected: { marker: { opacity: state.colouring ? 0.45 : 0.15 } },
  };
  const ringed = state.samples.length === 1 ? state.samples : [];
  const ring = {
    type,
    x: ringed.map((at) => x[at]),
    y: ringed.map((at) => y[at]),
    mode: "markers",
    hoverinfo: "skip",
    marker: { size: size + 12, color: "rgba(255,255,255,0.3)", line: { color: INK, width: 3 } },
  };
  const layout = {
    margin: { l: 0, r: 0, t: 0, b: 0 },
    showlegend: false,
    hovermode: "closest",
    dragmode: lasso.ariaPressed === "true" ? "lasso" : "pan",
    xaxis: { visible: false, range: view?.x ?? extent(x) },
    yaxis: { visible: false, range: view?.y ?? extent(y), scaleanchor: "x" },
    annotations: names(),
  };
  const options = { displayModeBar: false, scrollZoom: true, showTips: false, doubleClick: false };
  Plotly.react(plot, [dots, ring], layout, { ...options, responsive: true });
}

/** Positions start at 0. */
function extent(positions) {
  const end = positions.reduce((most, each) => Math.max(most, each), 1);
  return [-0.05 * end, 1.07 * end];
}

/** Scale the view about its middle, and shift it by these shares of its size. */
function move(scale, right = 0, up = 0) {
  const moved = ({ range: [low, high] }, shift) =>
    [-1, 1].map((side) => (low + high) / 2 + (high - low) * (shift + side * scale / 2));
  view = { x: moved(plot.layout.xaxis, right), y: moved(plot.layout.yaxis, up) };
  draw();
}

function showWhole() {
  view = null;
  draw();
}

function showTooltip({ points: [{ pointIndex: sample }], event }) {
  const box = plot.getBoundingClientRect();
  const [x, y] = [event.clientX - box.left, event.clientY - box.top];
  tooltip.replaceChildren(element("b", {}, sampleTitle(sample)), ...sampleFacts(sample));
  tooltip.hidden = false;
  // It opens towards the middle, and so stays on the map.
  tooltip.style.left = `${x < box.width / 2 ? x + 14 : x - 14 - tooltip.offsetWidth}px`;
  tooltip.style.top = `${y < box.height / 2 ? y + 14 : y - 14 - tooltip.offsetHeight}px`;
}

watch(["map", "level"], findPlaces);
watch(["map"], () => view = null);
watch(["samples"], () => { // a sample that was found must not lie out of sight
  const isOut = (axis) => (at) => {
    const [low, high] = view[axis];
    return state.map[axis][at] < low || state.map[axis][at] > high;
  };
  if (view && (state.samples.some(isOut("x")) || state.samples.some(isOut("y")))) view = null;
});
watch(["map", "level", "colouring", "cluster", "samples"], draw);
let pause; // drawing at each keystroke would slow the typing
watch(["answers"], () => {
  clearTimeout(pause);
  pause = setTimeout(draw, 150);
});

plot.on("plotly_hover", showTooltip);
plot.on("plotly_unhover", () => tooltip.hidden = true);
plot.on("plotly_click", ({ points }) => chooseSamples([points[0].pointIndex]));
plot.on("plotly_relayout", () => {
  view = { x: [...plot.layout.xaxis.range], y: [...plot.layout.yaxis.range] };
});
plot.on("plotly_selected", (selection) => {
  if (!selection?.lassoPoints) return;
  const chosen = selection.points.filter((point) => point.curveNumber === 0);
  setTimeout(() => { // Plotly is not done with its drag yet
    chooseSamples(chosen.map((point) => point.pointIndex));
    byId("details").querySelector("input")?.focus();
  });
});

const KEYS = {
  "+": [0.7],
  "=": [0.7],
  "-": [1 / 0.7],
  ArrowLeft: [1, -0.1],
  ArrowRight: [1, 0.1],
  ArrowUp: [1, 0, 0.1],
  ArrowDown: [1, 0, -0.1],
};
plot.onkeydown = (event) => {
  if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  move(...KEYS[event.key]);
};
byId("zoom-in").onclick = () => move(...KEYS["+"]);
byId("zoom-out").onclick = () => move(...KEYS["-"]);
byId("whole").onclick = showWhole;
lasso.onclick = () => {
  lasso.ariaPressed = lasso.ariaPressed !== "true";
  draw();
};

const menu = byId("map-choice");
for (const { name } of data.maps) menu.add(new Option(name));
menu.parentElement.hidden = data.maps.length === 1;
menu.onchange = () => change({ map: data.maps[menu.selectedIndex] });
