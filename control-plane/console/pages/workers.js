// The workers of every replica.

import { call } from "../api.js";
import { number } from "../format.js";
import { live } from "../live.js";
import { code, empty, heading, status, table, when } from "../widgets.js";

/** @param {AbortSignal} signal */
export function workersPage(signal) {
  const view = live(signal, async () => {
    const { workers } = await call("ListWorkers", {});
    if (!workers.length) {
      return empty("No workers", "Operations wait until one connects. Start one with ", code("stackfleet worker"), ".");
    }
    const rows = workers.map((worker) => [
      worker.name,
      status(worker.status),
      `${number(worker.tasks)} of ${number(worker.slots)}`,
      worker.drivers.join(", "),
      worker.version,
      when(worker.connect_time),
    ]);
    return table(["Name", "Status", "Slots taken", "Drivers", "Version", "Connected"], rows);
  });
  return [heading("Workers", "The processes that deploy stacks."), view.node];
}
