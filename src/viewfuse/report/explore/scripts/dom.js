// Elements are built from text nodes, never from markup, so that users' names stay text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const help = (text, tag = "p") => element(tag, { className: "help" }, text);
export const key = (colour) => element("span", { className: "key", style: `background:${colour}` });
export const button = (className, onclick, ...children) =>
  element("button", { className, onclick }, ...children);

export const counted = (count, thing) =>
  `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;
