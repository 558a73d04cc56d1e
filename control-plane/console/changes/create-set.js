// Creates a set with its stacks, in one request, as `apply` does.

import { call } from "../api.js";
import { h } from "../dom.js";
import { Incomplete, field, group, input, select } from "../fields.js";
import { words } from "../format.js";
import { loadOrganization } from "../organization-tree.js";
import { scope } from "../route.js";
import { applyCommand } from "./command.js";
import { definitionForm } from "./definition.js";
import { openChange } from "./dialog.js";
import { preferencesForm } from "./preferences.js";
import { autoDeploymentForm, settingsForm } from "./settings.js";
import { targetsForm } from "./targets.js";

/** @import { Change } from "./dialog.js" */

/** @type {[V1.PermissionModel, string][]} */
const MODELS = [
  ["PERMISSION_MODEL_SELF_MANAGED", "Self-managed: any accounts"],
  ["PERMISSION_MODEL_SERVICE_MANAGED", "Service-managed: the organization's units"],
];

/**
 * The real request has the plan's fingerprint, so it cannot take over a set that was made in between either.
 * @param {V1.Given<V1.ApplyStackSetRequest>} request
 */
async function applyToNewSet(request) {
  const { plan, notices, operations } = await call("ApplyStackSet", request);
  if (plan && !plan.creates_set) throw new Error(`There already is a set named ${request.name}.`);
  return { plan, notices, operation: operations.at(0) };
}

/** @returns {Promise<Change>} */
async function load() {
  const [name, description, driver] = [input(), input(), input("", { placeholder: "The server's default" })];
  const model = select(MODELS, MODELS[scope().isDelegated ? 1 : 0][0]);
  const [definition, settings, rollout] = [definitionForm(), settingsForm(), preferencesForm()];
  const following = autoDeploymentForm({ enabled: true, retain_stacks_on_account_removal: false });
  const targets = targetsForm({ organization: await loadOrganization(), hasUnits: false });
  const isServiceManaged = () => model.value === "PERMISSION_MODEL_SERVICE_MANAGED";
  function followModel() {
    following.node.hidden = !isServiceManaged();
    targets.allowUnits(isServiceManaged());
  }
  model.oninput = followModel;
  followModel();

  function propose() {
    const set = name.value.trim();
    if (!set) throw new Incomplete("Name the set, and give its template and targets, to see the plan.");
    const { template_body, fileName, capabilities, parameters } = definition.read();
    const [{ rule }, { tags, ...others }, pace] = [targets.read(), settings.read(), rollout.read()];
    const shared = {
      description: description.value || undefined,
      auto_deployment: isServiceManaged() ? following.read() : undefined,
      ...others,
    };
    const spec = {
      ...shared,
      template_body,
      permission_model: model.value,
      parameters: { values: parameters.changes?.values },
      capabilities: { names: capabilities },
      tags: { values: tags },
      default_preferences: pace.preferences,
    };
    const manifest = {
      name: set,
      template: fileName,
      driver: driver.value.trim() || undefined,
      permission_model: isServiceManaged() ? "service-managed" : undefined,
      ...shared,
      capabilities,
      tags,
      parameters: parameters.manifest,
      targets: [{ ...rule, filter: rule.filter && words(rule.filter) }],
      preferences: pace.manifest,
    };
    /** @param {V1.Given<V1.OperationOptions>} options */
    const send = (options) => applyToNewSet({ name: set, driver: manifest.driver, spec, targets: [rule], options });
    return { command: applyCommand(set, manifest), send };
  }

  const form = [
    h("div", "pairs", field("Name", name), field("Driver", driver)),
    field("Description", description),
    definition.template,
    definition.parameters,
    group("Targets", field("Permission model", model), following.node, targets.node),
    rollout.node,
    settings.node,
  ];
  return { set: "", verb: "Create", form, propose };
}

export const createSet = () => openChange("Create a stack set", load);
