// How a set's instances stand, in a word.

import { list } from "./api.js";
import { instanceCount, number } from "./format.js";
import { sleep } from "./live.js";
import { changesStacks } from "./rollout/model.js";
import { badge, muted } from "./widgets.js";

const MOST_COUNTED = 100;
/** A count that takes longer goes on in the background, and a later refresh shows it. */
const PATIENCE_MS = 300;

/** @type {Map<string, Promise<string[]>>} By the set and its latest operation, since only operations change instances. */
const counted = new Map();

/**
 * @param {V1.StackSet} set
 * @param {V1.InstanceStatus} status
 */
async function count(set, status) {
  const found = await list("ListStackInstances", { stack_set: set.id, status }, (page) => page.instances, MOST_COUNTED);
  return found.items.length ? number(found.items.length) + (found.hasMore ? "+" : "") : "";
}

/**
 * @param {V1.StackSet} set
 * @param {V1.Operation[]} unfinished
 * @param {V1.Operation} [latest]
 */
export async function health(set, unfinished, latest) {
  if (unfinished.some(changesStacks)) return badge("busy", "Changing");
  if (!instanceCount(set)) return badge("idle", "No instances");
  const key = [set.id, latest?.id, latest?.status].join();
  const counting =
    counted.get(key) ?? Promise.all([count(set, "INSTANCE_STATUS_INOPERABLE"), count(set, "INSTANCE_STATUS_OUTDATED")]);
  counted.set(key, counting);
  counting.catch(() => counted.delete(key));
  const counts = await Promise.race([counting, sleep(PATIENCE_MS)]);
  if (!counts) return muted("Counting…");
  const [inoperable, outdated] = counts;
  if (!inoperable && !outdated) return badge("good", "All current");
  return [inoperable && badge("bad", `${inoperable} inoperable`), outdated && badge("warn", `${outdated} outdated`)];
}

/** @param {V1.DriftSummary} drift */
export function driftBadge(drift) {
  if (drift.drifted) return badge("warn", `${number(drift.drifted)} drifted`);
  if (drift.failed) return badge("warn", `${number(drift.failed)} not checked`);
  return drift.status === "DRIFT_STATUS_IN_SYNC" ? badge("good", "In sync") : badge("idle", "Not checked");
}
