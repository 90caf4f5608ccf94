// The fields in which names are typed. All fields for one cluster or sample show the same text.

import { data, fitted } from "data.js";
import { byId, element } from "dom.js";
import { watch } from "state.js";
import { clusterName, setName, typed } from "answers.js";

const refreshers = new WeakMap();

export function nameField(kind, chosen, description) {
  const field = element("input", { ariaLabel: description, spellcheck: false, className: "name" });
  field.setAttribute("list", "known-names");
  field.oninput = () => setName(kind, chosen, field.value);
  field.onfocus = offerKnownNames;
  const refresh = () => {
    const names = new Set(chosen.map((each) => typed[kind][each] ?? ""));
    const text = names.size === 1 ? [...names][0] : "";
    if (field.value !== text) field.value = text;
    field.placeholder = (kind === "clusters" && clusterName(chosen[0])) || "Name";
  };
  refresh();
  refreshers.set(field, refresh);
  return field;
}

/** Picking an earlier name avoids a second spelling of it. */
function offerKnownNames() {
  const clusters = fitted.clusters.map((cluster) => data.clusters[cluster]);
  const given = clusters.filter((own) => own.label !== String(own.cluster)).map((own) => own.label);
  const names = new Set([...given, ...Object.values(typed).flatMap(Object.values)]);
  byId("known-names").replaceChildren(...[...names].map((name) => new Option(name)));
}

watch(["answers"], () => {
  for (const field of document.querySelectorAll(".name")) refreshers.get(field)();
});
