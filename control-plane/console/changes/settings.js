// The parts of forms that hold a set's settings.

import { h } from "../dom.js";
import { Incomplete, checkbox, field, folded, input, option, textarea } from "../fields.js";

/** @param {V1.StackSet} [set] absent for a new one */
export function settingsForm(set) {
  const tags = textarea("", { placeholder: "owner=platform" });
  const kept = Object.entries(set?.tags ?? {}).map(([key, value]) => `${key}=${value}`);
  const [managed, keepsFailed, rollsBack] = [
    set?.managed_execution,
    set?.disable_rollback,
    set?.rollback_on_failure,
  ].map((on) => checkbox(on));
  const [administration, execution] = [input(set?.administration_role_arn), input(set?.execution_role_name)];
  const node = folded(
    "Settings",
    field("Tags", tags, ["One KEY=VALUE on each line.", kept.length > 0 && ` They are laid over ${kept.join(", ")}.`]),
    option(managed, "Run operations together unless they conflict"),
    option(keepsFailed, "Leave a stack that fails as it is, so that an update can continue it"),
    option(rollsBack, "Return to the revision before when a rollout fails"),
    h(
      "div",
      "pairs",
      field("Administration role", administration, "Empty for the default."),
      field("Execution role", execution),
    ),
  );

  /** @param {string} line */
  function tag(line) {
    const [key, ...value] = line.split("=");
    if (!value.length) throw new Incomplete(`Write the tag ${line} as KEY=VALUE.`);
    return /** @type {[string, string]} */ ([key.trim(), value.join("=").trim()]);
  }
  /** @param {HTMLInputElement} box */
  const ifToggled = (box) => (box.checked === box.defaultChecked ? undefined : box.checked);
  /** @param {HTMLInputElement} text */
  const ifEdited = (text) => (text.value === text.defaultValue ? undefined : text.value.trim());

  /** What is as it was is absent. */
  const read = () => ({
    tags: Object.fromEntries(
      tags.value
        .split("\n")
        .filter((line) => line.trim())
        .map(tag),
    ),
    managed_execution: ifToggled(managed),
    disable_rollback: ifToggled(keepsFailed),
    rollback_on_failure: ifToggled(rollsBack),
    administration_role_arn: ifEdited(administration),
    execution_role_name: ifEdited(execution),
  });
  return { node, read };
}

/** @param {V1.AutoDeployment} start */
export function autoDeploymentForm(start) {
  const [enabled, retains] = [checkbox(start.enabled), checkbox(start.retain_stacks_on_account_removal)];
  const followEnabled = () => (retains.disabled = !enabled.checked);
  enabled.oninput = followEnabled;
  followEnabled();
  return {
    node: h(
      "div",
      "stack tight",
      option(enabled, "Follow accounts as they join, move and leave"),
      option(retains, "An account that leaves keeps its stacks"),
    ),
    read: () => ({ enabled: enabled.checked, retain_stacks_on_account_removal: enabled.checked && retains.checked }),
  };
}
