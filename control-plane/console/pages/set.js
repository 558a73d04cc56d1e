// One set: its summary, its actions, its queue and its tabs.

import { call, unfinishedOperations } from "../api.js";
import { addStacks, deleteStacks, overrideParameters } from "../changes/instances.js";
import { deleteSet, detectDrift, editAutoDeployment, editSet } from "../changes/set.js";
import { h } from "../dom.js";
import { capitalized, instanceCount, number, plural, regionsOf } from "../format.js";
import { driftBadge, health } from "../health.js";
import { live } from "../live.js";
import { address } from "../route.js";
import { mayChange } from "../session.js";
import { button, figures, heading, muted, section } from "../widgets.js";
import { parametersTab, templateTab } from "./set-definition.js";
import { driftTab, instancesTab } from "./set-instances.js";
import { operationTable, operationsTab } from "./set-operations.js";
import { revisionsTab } from "./set-revisions.js";

const TABS = {
  instances: instancesTab,
  operations: operationsTab,
  parameters: parametersTab,
  template: templateTab,
  revisions: revisionsTab,
  drift: driftTab,
};

/** @param {V1.StackSet} set */
function actions({ name, permission_model }) {
  return [
    button("Add stacks", () => addStacks(name), "primary"),
    button("Edit details", () => editSet(name)),
    button("Override parameters", () => overrideParameters(name)),
    permission_model === "PERMISSION_MODEL_SERVICE_MANAGED" &&
      button("Edit automatic deployment", () => editAutoDeployment(name)),
    button("Detect drift", () => detectDrift(name)),
    button("Delete stacks", () => deleteStacks(name), "danger"),
    button("Delete set", () => deleteSet(name), "danger"),
  ];
}

/** @param {string} name */
async function summary(name) {
  const [{ stack_set: set }, unfinished, { operations: latest }] = await Promise.all([
    call("DescribeStackSet", { stack_set: name }),
    unfinishedOperations(name),
    call("ListOperations", { stack_set: name, page_size: 1 }),
  ]);
  const following = set.auto_deployment?.enabled ? "automatic" : "not automatic";
  return [
    heading(set.name, set.description),
    h("div", "row", mayChange() && set.status === "STACK_SET_STATUS_ACTIVE" && actions(set)),
    figures({
      Health: h("div", "row", await health(set, unfinished, latest.at(0))),
      Instances: [number(instanceCount(set)), muted(` in ${plural(regionsOf(set).length, "region")}`)],
      Drift: driftBadge(set.drift),
      Revision: set.revision,
      Driver: set.driver,
      Permissions: set.auto_deployment ? ["Service-managed", muted(` ${following}`)] : "Self-managed",
    }),
    unfinished.length > 0 && section("Running and queued", operationTable(unfinished)),
  ];
}

/**
 * @param {string} name
 * @param {string | undefined} tab
 * @param {AbortSignal} signal
 */
export async function setPage(name, tab, signal) {
  const [current, content] = Object.entries(TABS).find(([one]) => one === tab) ?? ["instances", instancesTab];
  const [{ stack_set: set }, first] = await Promise.all([call("DescribeStackSet", { stack_set: name }), summary(name)]);
  const links = Object.keys(TABS).map((one) =>
    h("a", { href: address(["sets", name, one]), "aria-current": one === current && "page" }, capitalized(one)),
  );
  return [
    live(signal, () => summary(name), first).node,
    h("nav", { class: "tabs", "aria-label": "Stack set" }, links),
    h("div", "stack", content(set, signal)),
  ];
}
