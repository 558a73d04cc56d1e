// Changes to an operation.

import { call } from "../api.js";
import { capitalized, plural } from "../format.js";
import { command } from "./command.js";
import { openChange } from "./dialog.js";
import { pacedChange } from "./set.js";

/** @import { Flag } from "./command.js" */

/**
 * These have no dry run.
 * @param {"Stop" | "Pause" | "Resume" | "Approve"} verb
 * @param {V1.Operation} operation
 * @param {string} effect
 * @param {string} [wave]
 */
function steer(verb, { stack_set, id }, effect, wave) {
  /** @type {Flag[]} */
  const flags = [wave && ["--wave", wave]];
  openChange(`${verb} ${wave ? `the wave ${wave}` : "the operation"}`, () => ({
    set: stack_set,
    verb,
    effect,
    propose: () => ({
      command: command(["operation", verb.toLowerCase(), stack_set, id], flags),
      send: async ({ dry_run }) => (dry_run ? {} : call(`${verb}Operation`, { stack_set, operation_id: id, wave })),
    }),
  }));
}

/** @param {V1.Operation} operation */
export const stop = (operation) =>
  steer("Stop", operation, "Stacks in progress finish, and the rest are cancelled. Nothing is undone.");

/** @param {V1.Operation} operation */
export const pause = (operation) =>
  steer("Pause", operation, "Stacks in progress finish, and no others start until it is resumed.");

/** @param {V1.Operation} operation */
export const resume = (operation) =>
  steer("Resume", operation, `It goes on with ${plural(operation.counts.pending, "pending instance")}.`);

/**
 * @param {V1.Operation} operation
 * @param {V1.WaveProgress} wave
 */
export const approve = (operation, { name, counts }) =>
  steer(
    "Approve",
    operation,
    `It may start on its ${plural(counts.total, "instance")}. The approval is recorded in your name.`,
    name,
  );

/**
 * Lets an automatic operation pass its set's `protect`.
 * @param {V1.Operation} operation
 * @param {V1.Hold} hold
 */
export const confirm = (operation, { reason }) =>
  steer("Approve", operation, `${capitalized(reason)}. The approval is recorded in your name.`);

/** @param {V1.Operation} operation */
export function retry({ stack_set, id, preferences }) {
  openChange("Retry what failed or was cancelled", () => ({
    set: stack_set,
    verb: "Retry",
    ...pacedChange(preferences, ["operation", "retry", stack_set, id], [], (options) =>
      call("RetryOperation", { stack_set, operation_id: id, options }),
    ),
  }));
}
