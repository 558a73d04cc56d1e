// Parts of a page that keep themselves up to date.

import { isPassing } from "./api.js";
import { h, patch } from "./dom.js";
import { explain } from "./format.js";
import { button, notice } from "./widgets.js";

/** @import { Content } from "./dom.js" */

const REFRESH_MS = 2000;
/** A view that is costly to make, such as a filter over a huge set, rests this many times as long as it took. */
const REST_FACTOR = 5;
const ROWS = 50;

/**
 * @param {number} milliseconds
 * @returns {Promise<void>}
 */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Shows what `render` gives, again and again while the tab is visible, until `signal` ends it.
 * @param {AbortSignal} signal
 * @param {() => Promise<Content>} render
 * @param {Content} [first] what to show until then
 */
export function live(signal, render, first = h("p", "loading", "Loading…")) {
  const [problem, body] = [h("div"), h("div", "stack", first)];
  let refresh = () => {};

  async function show() {
    try {
      patch(body, await render());
      patch(problem);
    } catch (error) {
      patch(problem, notice("bad", explain(error), isPassing(error) && " Trying again…"));
      if (!isPassing(error) || body.querySelector(".loading")) patch(body);
    }
  }

  (async () => {
    while (!signal.aborted) {
      const asked = new Promise((resolve) => (refresh = () => resolve(undefined)));
      const began = performance.now();
      if (!document.hidden) await show();
      await Promise.race([asked, sleep(Math.max(REFRESH_MS, REST_FACTOR * (performance.now() - began)))]);
    }
  })();
  return { node: h("div", "live stack", problem, body), refresh: () => refresh() };
}

/**
 * A live list that starts short, and grows on request.
 * @template Item
 * @param {AbortSignal} signal
 * @param {(most: number) => Promise<{items: Item[], hasMore: boolean}>} load
 * @param {(items: Item[]) => Content} render
 */
export function liveList(signal, load, render) {
  let most = ROWS;
  const view = live(signal, async () => {
    const { items, hasMore } = await load(most);
    return [h("div", "stack", render(items)), hasMore && h("div", {}, button("Show more", showMore))];
  });
  function showMore() {
    most *= 2;
    view.refresh();
  }
  return view;
}
