// Asks for a token.

import { h } from "../dom.js";
import { field, input } from "../fields.js";
import { capitalized } from "../format.js";
import { keepToken } from "../session.js";
import { code, notice } from "../widgets.js";

/**
 * @param {string | undefined} problem with the token before
 * @param {() => void} proceed
 */
export function signInPage(problem, proceed) {
  const token = input("", { type: "password", required: true });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    keepToken(token.value);
    proceed();
  }
  return h(
    "form",
    { class: "sign-in card stack", onsubmit },
    h("h1", "brand", h("img", { src: "/console/icon.svg", alt: "" }), "Stackfleet"),
    problem && notice("bad", capitalized(problem)),
    field("Token", token, [code("stackfleet token create"), " makes one. It is kept until this tab closes."]),
    h("button", "primary", "Sign in"),
  );
}
