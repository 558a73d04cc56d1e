// The card that holds the grid, its legend, and the same targets as a list.

import { h, patch } from "../dom.js";
import { input, select } from "../fields.js";
import { capitalized, number } from "../format.js";
import { button, empty, muted, status, table } from "../widgets.js";
import { Grid } from "./grid.js";
import { STATES, hasEnded } from "./model.js";

/** @import { Rollout } from "./model.js" */

const ROWS = 100;
const MODES = /** @type {const} */ (["Grid", "Zoom", "List"]);

/**
 * The grid's alternative in text.
 * @param {Rollout} rollout
 * @param {(target: V1.InstanceName) => void} open
 */
function targetList(rollout, open) {
  const search = input("", { type: "search", placeholder: "Account or region", "aria-label": "Account or region" });
  const wanted = select(
    ["", ...STATES].map((name) => [name, capitalized(name || "any result")]),
    "",
    { "aria-label": "Result" },
  );
  const body = h("div", "stack");
  let most = ROWS;

  function showMore() {
    most *= 2;
    update();
  }
  function update() {
    const [states, text] = [rollout.states(), search.value.trim()];
    const rows = [];
    for (const [position, target] of rollout.targets.entries()) {
      const state = STATES[states[position]];
      if ((wanted.value && wanted.value !== state) || !`${target.account} ${target.region}`.includes(text)) continue;
      const reason = h("span", "prose", rollout.outcomeOf(target)?.status_reason);
      if (rows.push([button(target.account, () => open(target), "link"), target.region, status(state), reason]) > most)
        break;
    }
    const shown = rows.length
      ? table(["Account", "Region", "Result", "Reason"], rows.slice(0, most))
      : muted("No target matches.");
    patch(body, shown, rows.length > most && h("div", {}, button("Show more", showMore)));
  }
  return { node: h("div", "stack", h("div", { class: "row", oninput: update }, search, wanted), body), update };
}

/** @param {Rollout} rollout */
function legend({ operation: { counts }, targets }) {
  const present = STATES.filter((state) => counts[state]);
  return [
    present.map((state) => h("span", `key ${state}`, h("strong", {}, number(counts[state])), ` ${state}`)),
    targets.length < counts.total && muted(`Loading, ${Math.floor((100 * targets.length) / counts.total)}%`),
  ];
}

/**
 * @param {Rollout} rollout
 * @param {(target: V1.InstanceName) => void} open
 * @param {AbortSignal} signal
 */
export function rolloutView(rollout, open, signal) {
  const [grid, list] = [new Grid(rollout, open, signal, update), targetList(rollout, open)];
  const [keys, modes, nothing] = [h("div", "legend"), h("div", "switch"), h("div")];
  const card = h(
    "section",
    { class: "card padded stack", "aria-label": "Targets" },
    h("div", "heading", keys, modes),
    grid.node,
    list.node,
  );
  /** @type {(typeof MODES)[number]} */
  let mode = "Grid";

  /** @param {typeof mode} name */
  function modeButton(name) {
    function onclick() {
      mode = name;
      update();
    }
    return h(
      "button",
      { "aria-pressed": String(name === mode), hidden: name === "Zoom" && !grid.canZoom, onclick },
      name,
    );
  }

  function update() {
    const { operation } = rollout;
    card.hidden = !operation.counts.total;
    const why = hasEnded(operation)
      ? "It ended without touching any instance."
      : "They are listed when its turn comes.";
    patch(nothing, card.hidden && empty("No targets", why));
    grid.node.hidden = mode === "List";
    list.node.hidden = mode !== "List";
    grid.isZoomed = mode === "Zoom";
    (mode === "List" ? list : grid).update();
    patch(keys, legend(rollout));
    patch(modes, MODES.map(modeButton));
  }
  return { node: h("div", {}, nothing, card), update };
}
