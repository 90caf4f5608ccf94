// What is being looked at. Each part of the page draws itself anew when it hears of a change.

import { data, fitted } from "data.js";

export const state = {
  level: fitted,
  map: data.maps[0],
  colouring: null, // null for the clusters
  cluster: null,
  samples: [], // one that was clicked or found, or those in the lasso
};

const listeners = [];

/** Call `draw` now, and after each change of one of the `topics`. */
export function watch(topics, draw) {
  listeners.push({ topics, draw });
  draw();
}

export function announce(...changed) {
  for (const { topics, draw } of listeners) {
    if (topics.some((topic) => changed.includes(topic))) draw();
  }
}

export function change(changes) {
  Object.assign(state, changes);
  announce(...Object.keys(changes));
}

export const chooseCluster = (cluster) => change({ cluster, samples: [] });
export const chooseSamples = (samples) => change({ cluster: null, samples });
