// Changes to a set that exists.

import { call } from "../api.js";
import { field, folded, input } from "../fields.js";
import { loadOrganization } from "../organization-tree.js";
import { command } from "./command.js";
import { definitionForm } from "./definition.js";
import { openChange } from "./dialog.js";
import { preferencesForm } from "./preferences.js";
import { autoDeploymentForm, settingsForm } from "./settings.js";
import { targetsForm } from "./targets.js";

/** @import { Flag } from "./command.js" */

/**
 * @param {string} name
 * @param {string | boolean | undefined} value
 * @returns {Flag}
 */
const flagIfGiven = (name, value) => value !== undefined && [name, String(value)];

/** @param {string} set */
export function editSet(set) {
  openChange(`Edit ${set}`, async () => {
    const [stored, organization] = await Promise.all([
      call("DescribeStackSet", { stack_set: set }),
      loadOrganization(),
    ]);
    const { stack_set: before } = stored;
    const [definition, settings, rollout] = [
      definitionForm(stored),
      settingsForm(before),
      preferencesForm(before.default_preferences),
    ];
    const targets = targetsForm({
      organization,
      hasUnits: before.permission_model === "PERMISSION_MODEL_SERVICE_MANAGED",
      narrows: true,
    });
    const text = input(before.description);
    const untouched = text.value;
    return {
      set,
      verb: "Update",
      form: [
        field("Description", text),
        definition.parameters,
        folded("Template and capabilities", definition.template),
        folded("Only some instances", targets.node),
        rollout.node,
        settings.node,
      ],
      propose() {
        const { template_body, fileName, capabilities, parameters } = definition.read();
        const [{ tags, ...others }, pace, only] = [
          settings.read(),
          rollout.read(),
          targets.isBlank() ? undefined : targets.read(),
        ];
        const description = text.value === untouched ? undefined : text.value;
        const names = capabilities.join() === before.capabilities.toSorted().join() ? undefined : capabilities;
        const spec = {
          ...others,
          description,
          template_body,
          parameters: parameters.changes,
          capabilities: names && { names },
          tags: { values: tags, keep_existing: true },
        };
        /** @type {Flag[]} */
        const flags = [
          ["--existing"],
          template_body !== undefined && ["--template", fileName],
          ...parameters.flags,
          flagIfGiven("--description", description),
          flagIfGiven("--capabilities", names?.join()),
          ...Object.entries(tags).map(([key, value]) => flagIfGiven("--tag", `${key}=${value}`)),
          flagIfGiven("--managed-execution", others.managed_execution),
          others.disable_rollback !== undefined && [
            others.disable_rollback ? "--disable-rollback" : "--enable-rollback",
          ],
          flagIfGiven("--rollback-on-failure", others.rollback_on_failure),
          flagIfGiven("--administration-role-arn", others.administration_role_arn),
          flagIfGiven("--execution-role-name", others.execution_role_name),
        ];
        return {
          command: command(["set", "update", set], [...flags, ...(only?.flags ?? []), ...pace.flags]),
          send: (options) =>
            call("UpdateStackSet", {
              stack_set: set,
              spec,
              targets: only?.targets,
              options: { ...options, preferences: pace.preferences },
            }),
        };
      },
    };
  });
}

/** @param {string} set */
export function editAutoDeployment(set) {
  openChange(`Automatic deployment of ${set}`, async () => {
    const following = autoDeploymentForm(
      (await call("DescribeStackSet", { stack_set: set })).stack_set.auto_deployment,
    );
    return {
      set,
      verb: "Save",
      form: following.node,
      propose() {
        const auto_deployment = following.read();
        const { enabled, retain_stacks_on_account_removal: retains } = auto_deployment;
        return {
          command: command(
            ["set", "update", set],
            [flagIfGiven("--auto-deployment", enabled), retains && ["--retain-on-removal"]],
          ),
          send: (options) => call("UpdateStackSet", { stack_set: set, spec: { auto_deployment }, options }),
        };
      },
    };
  });
}

/**
 * The form of a change that has nothing to choose but its pace.
 * @param {V1.Preferences} defaults
 * @param {string[]} words of the command
 * @param {Flag[]} flags
 * @param {import("./dialog.js").Proposal["send"]} send
 */
export function pacedChange(defaults, words, flags, send) {
  const rollout = preferencesForm(defaults);
  function propose() {
    const { preferences, flags: pace } = rollout.read();
    /** @type {typeof send} */
    const sendPaced = (options) => send({ ...options, preferences });
    return { command: command(words, [...flags, ...pace]), send: sendPaced };
  }
  return { form: rollout.node, propose };
}

/** @param {string} stack_set */
const defaultPreferences = async (stack_set) =>
  (await call("DescribeStackSet", { stack_set })).stack_set.default_preferences;

/** @param {string} set */
export function detectDrift(set) {
  openChange(`Detect drift in ${set}`, async () => ({
    set,
    verb: "Detect drift",
    ...pacedChange(await defaultPreferences(set), ["set", "drift", set], [], (options) =>
      call("DetectDrift", { stack_set: set, options }),
    ),
  }));
}

/**
 * @param {string} set
 * @param {number} revision
 */
export function rollBack(set, revision) {
  openChange(`Roll ${set} back to revision ${revision}`, async () => ({
    set,
    verb: "Roll back",
    ...pacedChange(
      await defaultPreferences(set),
      ["set", "rollback", set],
      [["--revision", String(revision)]],
      (options) => call("RollbackStackSet", { stack_set: set, revision, options }),
    ),
  }));
}

/** @param {string} set */
export function deleteSet(set) {
  openChange(`Delete ${set}`, () => ({
    set,
    verb: "Delete set",
    isDeletion: true,
    effect: "The set is deleted, and its name becomes free.",
    propose: () => ({
      command: command(["set", "delete", set]),
      send: ({ dry_run }) => call("DeleteStackSet", { stack_set: set, dry_run }).then(() => ({})),
    }),
  }));
}
