// What Python wrote into the page. A sample or a cluster is its position in these lists.

const read = (id) => JSON.parse(document.getElementById(id).textContent);
const stored = read("features");
const scales = new Map(stored.scales);

export const data = read("data");
export const samples = [...data.ids.keys()];
export const fitted = data.levels.find((level) => level.k === data.k);
export const MISSING = 255;
export const nFeaturesInData = stored.nInData;

export const features = stored.entries.map(([view, column, name, ...ends], place) => {
  const scale = scales.get(view);
  const note = [scales.size > 1 && view, scale !== "as given" && scale].filter(Boolean).join(", ");
  return { view, column, name, ends, note, place };
});

export const sampleTitle = (sample) => data.hasIds ? data.ids[sample] : `Row ${data.ids[sample]}`;

let shades;

/** The feature as a colouring. The shades of all features are unpacked at the first call. */
export async function withShades(feature) {
  shades ??= inflate(stored.shades);
  const codes = new Uint8Array(await shades, feature.place * samples.length, samples.length);
  return { ...feature, codes };
}

function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}
