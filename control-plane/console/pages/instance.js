// One instance, in a drawer over the page.

import { call, isRefusal } from "../api.js";
import { deleteStacks, overrideParameters } from "../changes/instances.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { mayChange } from "../session.js";
import {
  aside,
  button,
  code,
  facts,
  muted,
  notice,
  openDialog,
  operationLink,
  parameterTable,
  section,
  status,
  table,
  traceLink,
  when,
} from "../widgets.js";

/** @typedef {() => {operation: V1.Operation, status: string, outcome?: V1.OperationResult}} Visit */

/**
 * @param {string} reason
 * @param {string} standing
 */
const reasonNotice = (reason, standing) =>
  reason && notice(/failed|inoperable/i.test(standing) ? "bad" : "void", reason);

/** @param {ReturnType<Visit>} visit */
function resultSection({ operation, status: standing, outcome }) {
  return section(
    "In this operation",
    reasonNotice(outcome?.status_reason ?? "", standing),
    facts({
      Result: status(standing),
      Ended: when(outcome?.end_time),
      Worker: outcome?.worker,
      Attempts: outcome && outcome.attempts > 1 && outcome.attempts,
      "Account gate": outcome?.gate && [status(outcome.gate.status), aside(outcome.gate.reason)],
      Trace: traceLink(operation.trace_id),
    }),
  );
}

/** @param {V1.ResourceDrift} drift */
function driftRow({ logical_id, type, status: standing, differences }) {
  /** @param {string} [value] */
  const shown = (value) => (value === undefined ? muted("absent") : code(value));
  const lines = differences.map(({ path, expected, actual }) =>
    h("div", {}, `${path}: `, shown(expected), " → ", shown(actual)),
  );
  return [[logical_id, aside(type)], status(standing), lines];
}

/** @param {V1.StackInstance} instance */
function stackSections({ resources, resource_drifts, parameters, outputs }) {
  const resourceRows = resources.map((resource) => [
    [resource.logical_id, aside(resource.type)],
    [status(resource.status), aside(resource.status_reason)],
    code(resource.physical_id),
  ]);
  const driftRows = resource_drifts.filter((drift) => /MODIFIED|DELETED/.test(drift.status)).map(driftRow);
  const outputRows = Object.keys(outputs)
    .sort()
    .map((name) => [name, code(outputs[name])]);
  return [
    driftRows.length > 0 && section("Drift", table(["Resource", "Status", "Expected → actual"], driftRows)),
    resourceRows.length > 0 && section("Resources", table(["Resource", "Status", "Physical id"], resourceRows)),
    section("Parameters", parameterTable(parameters)),
    outputRows.length > 0 && section("Outputs", table(["Name", "Value"], outputRows)),
  ];
}

/**
 * @param {V1.StackInstance} instance
 * @param {string} stack_set
 * @returns {Promise<string>} that of its last operation, which may have been pruned
 */
async function lastTraceId({ last_operation_id: operation_id }, stack_set) {
  const described =
    operation_id && (await call("DescribeOperation", { stack_set, operation_id }).catch(() => undefined));
  return described ? described.operation.trace_id : "";
}

/**
 * @param {string} set
 * @param {V1.InstanceName} name
 * @param {Visit} [visit] how it stands in the operation that it was opened from
 */
export function openInstance(set, { account, region }, visit) {
  async function render() {
    const described = await call("DescribeStackInstance", { stack_set: set, account, region }).catch((error) => {
      if (!isRefusal(error, "ERROR_REASON_INSTANCE_NOT_FOUND")) throw error;
    });
    const result = visit?.();
    if (!described) return [result && resultSection(result), notice("void", "The set has no instance here now.")];
    const { instance } = described;
    const isOwnResult = instance.last_operation_id === result?.operation.id;
    const standing = section(
      "Now",
      instance.status_reason !== result?.outcome?.status_reason &&
        reasonNotice(instance.status_reason, instance.detailed_status),
      facts({
        Status: status(instance.status),
        "Last result": !isOwnResult && [
          status(instance.detailed_status),
          instance.last_operation_id && [" in ", operationLink(set, instance.last_operation_id)],
        ],
        Trace: !isOwnResult && traceLink(await lastTraceId(instance, set)),
        "Deployed revision": instance.deployed_revision,
        Drift: [status(instance.drift_status), " ", muted(when(instance.drift_check_time))],
        Unit: instance.ou && code(instance.ou),
        Stack: code(instance.stack_id || instance.stack_name),
      }),
    );
    const actions = [
      button("Override parameters", () => overrideParameters(set, instance)),
      button("Delete stack", () => deleteStacks(set, instance), "danger"),
    ];
    return [
      result && resultSection(result),
      standing,
      stackSections(instance),
      mayChange() && h("div", "row", actions),
    ];
  }
  const dialog = openDialog("drawer", `${account} in ${region}`, (closed) => live(closed, render).node);
  dialog.setAttribute("closedby", "any");
}
