// Every set of the scope, with its health.

import { call, list, unfinishedOperations } from "../api.js";
import { createSet } from "../changes/create-set.js";
import { h } from "../dom.js";
import { input } from "../fields.js";
import { actionName, instanceCount, number, plural, regionsOf, words } from "../format.js";
import { driftBadge, health } from "../health.js";
import { liveList } from "../live.js";
import { address, operationAddress, scope } from "../route.js";
import { mayChange } from "../session.js";
import {
  aside,
  button,
  code,
  empty,
  heading,
  link,
  muted,
  operationStatus,
  progress,
  table,
  when,
} from "../widgets.js";

/**
 * @param {V1.StackSet} set
 * @param {V1.Operation[]} unfinished its own
 */
async function row(set, unfinished) {
  const { operations: latest } = await call("ListOperations", { stack_set: set.id, page_size: 1 });
  const shown = unfinished.at(0) ?? latest.at(0);
  const queued = unfinished.length > 1 && ` · ${number(unfinished.length - 1)} more unfinished`;
  return [
    [link(address(["sets", set.name]), h("strong", {}, set.name)), aside(set.description)],
    h("div", "row", await health(set, unfinished, latest.at(0))),
    [number(instanceCount(set)), aside(plural(regionsOf(set).length, "region"))],
    shown
      ? [
          link(operationAddress(set.name, shown.id), operationStatus(shown)),
          aside(actionName(shown), " · ", when(shown.end_time ?? shown.create_time), queued),
          unfinished.length > 0 && progress(shown.counts),
        ]
      : muted("None"),
    driftBadge(set.drift),
    [set.driver, aside(words(set.permission_model).replace(" ", "-"))],
  ];
}

/** @param {AbortSignal} signal */
export function setsPage(signal) {
  const search = input("", { type: "search", placeholder: "Filter by name", "aria-label": "Filter by name" });

  /** @param {number} most */
  async function load(most) {
    const [{ items }, unfinished] = await Promise.all([
      list("ListStackSets", { status: "STACK_SET_STATUS_ACTIVE" }, (page) => page.stack_sets),
      unfinishedOperations(""),
    ]);
    const sets = items.filter((set) => set.name.toLowerCase().includes(search.value.trim().toLowerCase()));
    sets.sort((one, other) => one.name.localeCompare(other.name));
    const rows = sets.slice(0, most).map((set) =>
      row(
        set,
        unfinished.filter((one) => one.stack_set === set.name),
      ),
    );
    return { items: await Promise.all(rows), hasMore: sets.length > most };
  }

  const view = liveList(signal, load, (rows) => {
    if (rows.length) return table(["Name", "Health", "Instances", "Operation", "Drift", "Driver"], rows);
    if (search.value) return empty("No set matches", "Try a shorter part of its name.");
    const example = code("stackfleet init demo && stackfleet apply demo/baseline.yaml");
    return empty(
      `No stack sets in ${scope().homeRegion}`,
      "Create one, or try an example that needs no cloud: ",
      example,
    );
  });
  search.oninput = view.refresh;
  const actions = [search, mayChange() && button("Create stack set", createSet, "primary")];
  return [heading("Stack sets", "One template each, for many accounts and regions.", actions), view.node];
}
