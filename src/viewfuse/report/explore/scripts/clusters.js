// The list of clusters, and the choice of the level.

import { data } from "data.js";
import { button, byId, element, help, key } from "dom.js";
import { change, chooseCluster, state, watch } from "state.js";
import { asName, clusterName, typed } from "answers.js";
import { nameField } from "naming.js";

/** A part that has only the name of its whole must still be told from its siblings. */
function shownName(cluster) {
  const { label, level } = data.clusters[cluster];
  const name = clusterName(cluster);
  const isInherited = level > data.k && !asName(typed.clusters[cluster]);
  return name && isInherited ? `${name} (${label})` : name || label;
}

/** For each cluster of the level: its name, its colour, and all clusters that have that name. */
export function appearances() {
  const groups = Map.groupBy(state.level.clusters, shownName);
  return new Map(state.level.clusters.map((cluster) => {
    const merged = groups.get(shownName(cluster));
    return [cluster, { name: shownName(cluster), colour: data.clusters[merged[0]].colour, merged }];
  }));
}

function row(cluster) {
  const { label, size, summary, colour } = data.clusters[cluster];
  const dot = key(colour);
  const toggle = () => chooseCluster(state.cluster === cluster ? null : cluster);
  const count = help(size.toLocaleString("en"), "span");
  const chooser = button("plain", toggle, dot, element("b", {}, label), count);
  const field = nameField("clusters", [cluster], `Name of cluster ${label}`);
  const note = element("p", { className: "help merges" });
  const profile = element("p", { className: "help short", title: summary }, summary);
  return { cluster, dot, chooser, note, item: element("li", {}, chooser, field, note, profile) };
}

function advice({ k }) {
  if (k === data.k) return "Type names. Clusters with one name merge.";
  if (k < data.k) return "A name here merges the clusters that it joins.";
  return "A name here goes to the part's samples. Name its siblings too, to keep them apart.";
}

const levels = byId("level");
for (const { k } of data.levels) {
  levels.add(new Option(k === data.k ? `${k} (fitted)` : k, k, false, k === data.k));
}
levels.parentElement.hidden = data.levels.length === 1;
levels.onchange = () => change({ level: data.levels[levels.selectedIndex], cluster: null });

let rows;
watch(["level"], () => {
  rows = state.level.clusters.map(row);
  byId("cluster-list").replaceChildren(...rows.map(({ item }) => item));
  byId("level-help").textContent = advice(state.level);
});
watch(["level", "cluster", "answers"], () => {
  const shown = appearances();
  for (const { cluster, dot, chooser, note } of rows) {
    const { colour, merged } = shown.get(cluster);
    const others = merged.filter((other) => other !== cluster);
    dot.style.background = colour;
    chooser.ariaPressed = cluster === state.cluster;
    note.hidden = !others.length;
    note.textContent = `Merges with ${others.map((at) => data.clusters[at].label).join(", ")}`;
  }
});
