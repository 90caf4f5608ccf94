// The sheet of answers, and the command that takes it.

import { data } from "data.js";
import { byId, counted, element } from "dom.js";
import { watch } from "state.js";
import { answerRows, asName, isKept, typed } from "answers.js";

// As `escape_cell` in viewfuse/io/tables/cells.py, which the reader undoes.
const FORMULA = /^(?:[\t\r]|\s*[=+\-@].)/s;
const SIGNED_NUMBER = /^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$/;
const BYTE_ORDER_MARK = "\ufeff"; // by which Excel knows UTF-8

function cell(value) {
  const text = String(value);
  const bare = text.replace(/^'+/, "");
  const safe = FORMULA.test(bare) && !SIGNED_NUMBER.test(bare) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function sheet() {
  const rows = [["id", "cluster", "answer"], ...answerRows()];
  return BYTE_ORDER_MARK + rows.map((row) => `${row.map(cell).join(",")}\n`).join("");
}

/** Named after its content. Browsers rename a second "answers.csv", and the old one would be read. */
function fileName() {
  let hash = 0;
  for (const letter of data.fingerprint + sheet()) hash = (hash * 31 + letter.codePointAt(0)) >>> 0;
  return `answers-${hash.toString(36)}.csv`;
}

function command() {
  const path = decodeURIComponent(location.pathname).replace(/\/[^/]*$/, "");
  const isWindows = /^\/[a-z]:/i.test(path);
  const folder = location.protocol === "file:" ? path.slice(isWindows ? 1 : 0) : "RESULT_FOLDER";
  const quoted = (word) => {
    if (/^[\w./:-]+$/.test(word)) return word;
    return isWindows ? `"${word}"` : `'${word.replaceAll("'", "'\\''")}'`;
  };
  const { input } = byId("command").dataset; // a result from Python has no record of its files
  return `viewfuse teach ${quoted(folder)} ${fileName()}${input} -o ${quoted(`${folder}-taught`)}`;
}

byId("download").onclick = () => {
  const href = URL.createObjectURL(new Blob([sheet()], { type: "text/csv" }));
  element("a", { href, download: fileName() }).click();
};
byId("copy").onclick = () => navigator.clipboard.writeText(command());
byId("copy").hidden = !navigator.clipboard;

watch(["answers"], () => {
  const rows = answerRows();
  const nClusters = rows.filter(([, cluster]) => cluster !== "").length;
  const named = `${counted(nClusters, "cluster")} and ${
    counted(rows.length - nClusters, "sample")
  }`;
  const kept = isKept ? "kept in this browser" : "which this browser cannot keep";
  byId("progress").textContent = rows.length
    ? `${named} named, ${kept}. Download the sheet.`
    : "Name some clusters or samples, and download the sheet.";
  const texts = Object.values(typed).flatMap(Object.values);
  const skipped = texts.find((text) => text.trim() && !asName(text));
  if (skipped) byId("progress").prepend(element("b", {}, `“${skipped}” counts as no name. `));
  byId("download").disabled = !rows.length;
  byId("command").textContent = command();
});
