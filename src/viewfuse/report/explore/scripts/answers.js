// The names that were typed. The browser keeps them from one visit to the next.

import { data, fitted, samples } from "data.js";
import { announce } from "state.js";

const KEY = `viewfuse:${data.fingerprint}`;
const firstMembers = data.clusters.map((own, cluster) => {
  const level = data.levels.find(({ k }) => k === own.level);
  return level.ofSample.indexOf(cluster);
});

const NO_NAME = new RegExp(`^(?:${data.noName})$`, "i");

/** What the teaching command reads: it skips words such as "unknown". */
export const asName = (text = "") => NO_NAME.test(text.trim()) ? "" : text.trim();

/** As typed, by cluster and by sample. */
export let typed = load();
export let isKept = true;

function load() {
  try {
    return { clusters: {}, samples: {}, ...JSON.parse(localStorage.getItem(KEY)) };
  } catch {
    return { clusters: {}, samples: {} };
  }
}

/** `kind` is "clusters" or "samples". An empty name takes the earlier one away. */
export function setName(kind, chosen, name) {
  for (const each of chosen) {
    if (name) typed[kind][each] = name;
    else delete typed[kind][each];
  }
  try {
    localStorage.setItem(KEY, JSON.stringify(typed));
    isKept = true;
  } catch {
    isKept = false; // storage is switched off, or full
  }
  announce("answers");
}

/** The name typed for the finest of a sample's clusters at these levels, or "". */
function finestName(sample, levels) {
  const names = levels.map((level) => asName(typed.clusters[level.ofSample[sample]]));
  return names.findLast(Boolean) ?? "";
}

/** The name typed for a cluster, or else for the nearest one that holds it. */
export function clusterName(cluster) {
  const { level } = data.clusters[cluster];
  return finestName(firstMembers[cluster], data.levels.filter(({ k }) => k <= level));
}

/** The answers, each as an ID, the number of a cluster, and a name. One of the two is "". */
export function answerRows() {
  // The model knows only the fitted clusters by number, so a part is named through its samples.
  const finer = data.levels.filter(({ k }) => k > data.k);
  const isPart = (level, sample) => data.clusters[level.ofSample[sample]]?.level > data.k;
  const ofClusters = fitted.clusters.map((cluster) => [
    "",
    data.clusters[cluster].cluster,
    clusterName(cluster),
  ]);
  const ofSamples = samples.map((sample) => {
    const parts = finer.filter((level) => isPart(level, sample));
    return [data.ids[sample], "", asName(typed.samples[sample]) || finestName(sample, parts)];
  });
  return [...ofClusters, ...ofSamples].filter(([, , name]) => name);
}

addEventListener("storage", (event) => { // the same page in another tab
  if (event.key !== KEY) return;
  typed = load();
  announce("answers");
});
addEventListener("beforeunload", (event) => {
  if (!isKept) event.preventDefault();
});
