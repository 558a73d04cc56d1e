// Changes to a set's instances.

import { call } from "../api.js";
import { checkbox, group, option } from "../fields.js";
import { regionsOf } from "../format.js";
import { loadOrganization } from "../organization-tree.js";
import { command } from "./command.js";
import { openChange } from "./dialog.js";
import { parametersForm } from "./parameters.js";
import { preferencesForm } from "./preferences.js";
import { targetsForm } from "./targets.js";

/** @import { Change } from "./dialog.js" */

/**
 * @param {string} stack_set
 * @param {boolean} narrows
 * @param {V1.StackInstance} [instance] to start with
 */
async function loadForms(stack_set, narrows, instance) {
  const [{ stack_set: set, template_summary }, organization] = await Promise.all([
    call("DescribeStackSet", { stack_set }),
    loadOrganization(),
  ]);
  const hasUnits = set.permission_model === "PERMISSION_MODEL_SERVICE_MANAGED";
  const start = instance
    ? { accounts: [instance.account], regions: [instance.region] }
    : { regions: narrows ? [] : regionsOf(set) };
  return {
    targets: targetsForm({ organization, hasUnits, narrows, ...start }),
    overrides: parametersForm("overrides", template_summary.parameters, (instance ?? set).parameters),
    rollout: preferencesForm(set.default_preferences),
  };
}

/**
 * @param {"create" | "update"} action
 * @param {string} set
 * @param {V1.StackInstance} [instance]
 * @returns {Promise<Change>}
 */
async function deployment(action, set, instance) {
  const isUpdate = action === "update";
  const { targets, overrides, rollout } = await loadForms(set, isUpdate, instance);
  return {
    set,
    verb: isUpdate ? "Override" : "Add stacks",
    form: [group("Targets", targets.node), overrides.node, rollout.node],
    propose() {
      const [where, { changes, flags }, { preferences, flags: pace }] = [
        targets.read(),
        overrides.read(),
        rollout.read(),
      ];
      const request = { stack_set: set, targets: where.targets, overrides: changes };
      return {
        command: command(["instances", action, set], [...where.flags, changes && ["--existing"], ...flags, ...pace]),
        send: (options) =>
          call(isUpdate ? "UpdateStackInstances" : "CreateStackInstances", {
            ...request,
            options: { ...options, preferences },
          }),
      };
    },
  };
}

/** @param {string} set */
export const addStacks = (set) => openChange(`Add stacks to ${set}`, () => deployment("create", set));

/**
 * @param {string} set
 * @param {V1.StackInstance} [instance]
 */
export const overrideParameters = (set, instance) =>
  openChange(`Override parameters of ${set}`, () => deployment("update", set, instance));

/**
 * @param {string} set
 * @param {V1.StackInstance} [instance]
 */
export function deleteStacks(set, instance) {
  openChange(`Delete stacks from ${set}`, async () => {
    const [{ targets, rollout }, retain] = [await loadForms(set, true, instance), checkbox()];
    return {
      set,
      verb: "Delete stacks",
      isDeletion: true,
      form: [
        group("Targets", targets.node),
        option(retain, "Retain the stacks, and only take them out of the set"),
        rollout.node,
      ],
      propose() {
        const [where, { preferences, flags: pace }] = [targets.read(), rollout.read()];
        const request = { stack_set: set, targets: where.targets, retain_stacks: retain.checked };
        return {
          command: command(["instances", "delete", set], [...where.flags, retain.checked && ["--retain"], ...pace]),
          send: (options) => call("DeleteStackInstances", { ...request, options: { ...options, preferences } }),
        };
      },
    };
  });
}
