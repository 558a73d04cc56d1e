// A set's operations.

import { list } from "../api.js";
import { h } from "../dom.js";
import { actionName, capitalized, duration } from "../format.js";
import { liveList } from "../live.js";
import { aside, empty, fraction, operationLink, operationStatus, progress, table, when } from "../widgets.js";

/**
 * Why an operation has ended or is waiting, if there is anything to say.
 * @param {V1.Operation} operation
 */
export function why({ stack_set, status_reason, waiting_reason, waiting_for, ...operation }) {
  const blocker = operation.blocking_operation_id;
  if (!blocker) return capitalized(status_reason || (waiting_for === "WAIT_WINDOW" ? "" : waiting_reason));
  const set = operation.blocking_stack_set || stack_set;
  return ["Waits for ", operationLink(set, blocker), set !== stack_set && ` of ${set}`];
}

/** @param {V1.Operation} operation */
export const elapsed = ({ start_time, end_time }) =>
  start_time && duration((end_time ? Date.parse(end_time) : Date.now()) - Date.parse(start_time));

/** @param {V1.Operation[]} operations */
export function operationTable(operations) {
  const rows = operations.map((operation) => [
    operationLink(operation.stack_set, operation.id),
    [actionName(operation), operation.revision !== undefined && aside(`Revision ${operation.revision}`)],
    [operationStatus(operation), aside(why(operation))],
    operation.counts.total > 0 && h("div", {}, fraction(operation.counts), progress(operation.counts)),
    [when(operation.create_time), aside(operation.automatic ? "automatically" : `by ${operation.requested_by}`)],
    elapsed(operation),
  ]);
  return table(["Operation", "Action", "Status", "Progress", "Requested", "Duration"], rows);
}

/**
 * @param {V1.StackSet} set
 * @param {AbortSignal} signal
 */
export function operationsTab(set, signal) {
  return liveList(
    signal,
    (most) => list("ListOperations", { stack_set: set.id }, (page) => page.operations, most),
    (found) => (found.length ? operationTable(found) : empty("No operations yet", "Adding stacks starts the first.")),
  ).node;
}
