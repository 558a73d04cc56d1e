// The dialog that every change goes through: its form, its plan and its command, and then the request itself.

import { isRefusal, unfinishedOperations } from "../api.js";
import { fill, h, patch } from "../dom.js";
import { Incomplete, field, input } from "../fields.js";
import { explain } from "../format.js";
import { address, operationAddress } from "../route.js";
import { button, notice, openDialog } from "../widgets.js";
import { deletes, planView, selectedCount } from "./plan.js";

/** @import { Content } from "../dom.js" */

/**
 * @typedef {{plan?: V1.Plan, notices?: string[], operation?: V1.Operation}} Answer
 *
 * @typedef {object} Proposal A request, as the form stands.
 * @property {string} command
 * @property {(options: V1.Given<V1.OperationOptions>) => Promise<Answer>} send for a dry run, or in earnest
 *
 * @typedef {object} Change
 * @property {string} set
 * @property {string} verb on the button
 * @property {Content} [form]
 * @property {() => Proposal} propose may throw `Incomplete`
 * @property {string} [effect] in words, for a change that has no plan
 * @property {boolean} [isDeletion]
 */

const TYPING_PAUSE_MS = 250;

const randomId = () =>
  [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

/** @param {string} command */
function commandView(command) {
  const text = h("pre", "command card", command);
  const copy = button(
    "Copy",
    () => {
      getSelection()?.selectAllChildren(text);
      // Only a secure page has a clipboard. Elsewhere the text is at least selected.
      navigator.clipboard?.writeText(command).catch(() => {});
    },
    "link",
  );
  return [h("div", "heading", h("h3", {}, "The same from a shell"), copy), text];
}

/**
 * Makes the dry run. The server refuses a plan's fingerprint behind a queue, since the plan cannot hold there.
 * @param {Proposal} proposal
 */
async function rehearse(proposal) {
  const { plan, notices = [] } = await proposal.send({ dry_run: true });
  const mayQueue = plan && !plan.creates_set && (await unfinishedOperations(plan.stack_set)).length > 0;
  // With its own id, a request whose answer was lost is safe to send again.
  return { plan, notices, options: { operation_id: randomId(), plan_fingerprint: mayQueue ? "" : plan?.fingerprint } };
}

/**
 * @param {Change} change
 * @param {AbortSignal} closed
 * @param {() => void} close
 */
function changeForm(change, closed, close) {
  const [plan, command, problem] = [h("div", "plan stack tight"), h("div", "stack tight"), h("div")];
  const [count, typedName] = [h("span", { class: "muted", role: "status" }), input()];
  const confirmation = field(`Type ${change.set} to confirm`, typedName);
  const submit = h("button", {}, change.verb);
  /** @type {(() => Promise<Answer>) | undefined} Present while the plan on show is that of the form. */
  let send;
  let [edition, timer] = [0, 0];

  function updateButton() {
    submit.disabled = !send || (!confirmation.hidden && typedName.value.trim() !== change.set);
    submit.className = confirmation.hidden ? "primary" : "primary danger";
  }

  async function review() {
    const own = edition;
    const isCurrent = () => own === edition && !closed.aborted;
    try {
      const proposal = change.propose();
      fill(command, commandView(proposal.command));
      const rehearsal = await rehearse(proposal);
      if (!isCurrent()) return;
      patch(plan, rehearsal.plan ? planView(rehearsal.plan, rehearsal.notices) : h("p", {}, change.effect));
      patch(count, rehearsal.plan && `${selectedCount(rehearsal.plan)} selected`);
      confirmation.hidden = !change.isDeletion && !(rehearsal.plan && deletes(rehearsal.plan));
      send = () => proposal.send(rehearsal.options);
    } catch (error) {
      if (!isCurrent()) return;
      patch(plan, error instanceof Incomplete ? h("p", "muted", error.message) : notice("bad", explain(error)));
      patch(count);
      if (error instanceof Incomplete) fill(command);
    }
    plan.ariaBusy = "false";
    updateButton();
  }

  function reviewAfter(delay = TYPING_PAUSE_MS) {
    [send, plan.ariaBusy] = [undefined, "true"];
    edition++;
    updateButton();
    patch(problem);
    clearTimeout(timer);
    timer = setTimeout(review, delay);
  }

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (submit.disabled || !send) return;
    submit.disabled = true;
    try {
      const { operation } = await send();
      close();
      location.hash = operation ? operationAddress(operation.stack_set, operation.id) : address([]);
    } catch (error) {
      const isStale = isRefusal(error, "ERROR_REASON_PLAN_STALE");
      if (isStale) reviewAfter(0);
      patch(
        problem,
        notice("bad", isStale ? "The set changed after that plan was made. This is the new plan." : explain(error)),
      );
      updateButton();
    }
  }

  confirmation.hidden = !change.isDeletion;
  typedName.oninput = updateButton;
  plan.append(h("p", "loading", "Planning…"));
  reviewAfter(0);
  return h(
    "form",
    { onsubmit },
    change.form && h("div", { class: "inputs stack", oninput: () => reviewAfter() }, change.form),
    h("div", "review stack", h("div", "stack tight", h("h3", {}, "Plan"), plan), command),
    h("footer", "stack tight", problem, h("div", "row", confirmation, count, button("Cancel", close), submit)),
  );
}

/**
 * @param {string} title
 * @param {() => Change | Promise<Change>} load
 */
export function openChange(title, load) {
  openDialog("change", title, (closed, close) => {
    const holder = h("div", {}, h("p", "loading padded", "Loading…"));
    (async () => {
      try {
        fill(holder, changeForm(await load(), closed, close));
        /** @type {HTMLElement | null} */ (
          holder.querySelector(".field:not([hidden]) > :is(input, textarea, select)")
        )?.focus();
      } catch (error) {
        fill(holder, h("div", "padded", notice("bad", explain(error))));
      }
    })();
    return holder;
  });
}
