// Each module sets up its own part of the page.

import "clusters.js";
import "details.js";
import "map.js";
import "search.js";
import "sheet.js";
import { byId } from "dom.js";
import { chooseCluster } from "state.js";

addEventListener("keydown", (event) => {
  if (event.target.matches("input, select")) return;
  if (event.key === "Escape") chooseCluster(null);
  if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  }
});
