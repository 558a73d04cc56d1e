// Keeps a rollout up to date: lists its targets, and watches for outcomes.

import { call, isPassing, stream } from "../api.js";
import { sleep } from "../live.js";
import { hasEnded } from "./model.js";

/** @import { Rollout } from "./model.js" */

const RETRY_MS = 1000;

/**
 * @param {Rollout} rollout
 * @param {{stack_set: string, operation_id: string}} name
 * @param {AbortSignal} signal
 * @param {() => void} onChange
 * @param {(error?: unknown) => void} onProblem called with nothing once the problem has passed
 */
export function follow(rollout, name, signal, onChange, onProblem) {
  let page = { token: "", first: 0 };
  let [isListing, resume_token] = [false, ""];

  /** @param {() => Promise<boolean>} step which says whether there is more to do */
  async function persist(step) {
    for (let goesOn = true; goesOn && !signal.aborted; ) {
      try {
        goesOn = await step();
      } catch (error) {
        if (!signal.aborted) onProblem(error);
        if (!isPassing(error)) return;
        await sleep(RETRY_MS);
      }
    }
  }

  function changed() {
    onProblem();
    onChange();
  }

  async function listPage() {
    const { total } = rollout.operation.counts;
    const listed = await call("ListOperationResults", { ...name, page_size: 1000, page_token: page.token }, signal);
    rollout.addTargets(page.first, listed.results);
    changed();
    if (listed.next_page_token) page = { token: listed.next_page_token, first: page.first + listed.results.length };
    // Just after the start the total still rises, and the last page is then read again.
    return listed.next_page_token !== "" || rollout.operation.counts.total > total;
  }

  async function listTargets() {
    if (isListing || rollout.targets.length >= rollout.operation.counts.total) return;
    isListing = true;
    await persist(listPage);
    isListing = false;
  }

  async function watch() {
    for await (const message of stream("WatchOperation", { ...name, resume_token }, signal)) {
      resume_token = message.resume_token;
      rollout.advance(message);
      listTargets();
      changed();
    }
    if (hasEnded(rollout.operation)) return false;
    await sleep(RETRY_MS);
    return true;
  }

  listTargets();
  if (!hasEnded(rollout.operation)) persist(watch);
}
