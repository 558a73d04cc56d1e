// The part of a form that says what a set deploys: its template, and the values and capabilities which that asks for.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { Incomplete, announce, checkbox, field, option, textarea } from "../fields.js";
import { code, muted } from "../widgets.js";
import { parametersForm } from "./parameters.js";

const TYPING_PAUSE_MS = 250;
/** What a command calls a template that was typed or pasted. */
const UNNAMED_FILE = "template.yaml";

/** @param {File} file in UTF-8, or in UTF-16 with a byte order mark */
async function readText(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name} is not text in UTF-8 or UTF-16.`);
  }
}

/** @param {string[]} acknowledged already */
function capabilitiesForm(acknowledged) {
  const node = h("div", "stack tight");
  const names = new Set(acknowledged);
  /** @param {Record<string, string>} needed each with what needs it */
  function declare(needed) {
    const options = [...new Set([...acknowledged, ...Object.keys(needed)])].map((name) => {
      const box = checkbox(names.has(name));
      box.oninput = () => (box.checked ? names.add(name) : names.delete(name));
      return option(box, "Acknowledge ", code(name), needed[name] && muted(` for ${needed[name]}`));
    });
    fill(node, options);
  }
  return { node, declare, read: () => [...names].sort() };
}

/** @param {V1.DescribeStackSetResponse} [stored] absent for a new set */
export function definitionForm(stored) {
  const [body, file] = [textarea("", { rows: 7, class: "source", wrap: "off" }), h("input", { type: "file" })];
  body.value = stored?.template_body ?? "";
  // Not the stored text itself: a text area changes line breaks.
  const original = body.value;
  const parameters = parametersForm(
    stored ? "set" : "newSet",
    stored?.template_summary.parameters ?? [],
    stored?.stack_set.parameters ?? [],
  );
  const capabilities = capabilitiesForm(stored?.stack_set.capabilities ?? []);
  capabilities.declare(stored?.template_summary.capabilities ?? {});
  const template = h(
    "div",
    "stack",
    field("Template file", file),
    field("Template", body, "JSON or YAML."),
    capabilities.node,
  );
  /** @type {unknown} Why the template cannot be used as it stands. */
  let obstacle;
  let timer = 0;

  async function validate() {
    const template_body = body.value;
    try {
      const { summary } = await call("ValidateTemplate", { template_body });
      if (template_body !== body.value) return;
      parameters.declare(summary.parameters);
      capabilities.declare(summary.capabilities);
      obstacle = undefined;
    } catch (error) {
      if (template_body === body.value) obstacle = error;
    }
    announce(template);
  }

  body.oninput = () => {
    obstacle = new Incomplete("Checking the template…");
    clearTimeout(timer);
    timer = setTimeout(validate, TYPING_PAUSE_MS);
  };
  file.onchange = async () => {
    try {
      if (file.files?.[0]) body.value = await readText(file.files[0]);
      announce(body);
    } catch (error) {
      obstacle = error;
      announce(template);
    }
  };

  function read() {
    if (obstacle) throw obstacle;
    if (!body.value.trim()) throw new Incomplete("Give a template to see the plan.");
    return {
      template_body: body.value === original ? undefined : body.value,
      fileName: file.files?.[0]?.name ?? UNNAMED_FILE,
      capabilities: capabilities.read(),
      parameters: parameters.read(),
    };
  }
  return { template, parameters: parameters.node, read };
}
