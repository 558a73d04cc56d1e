// A field for each of a template's parameters. Only those that the user has touched are sent, so the others,
// secrets and references to outputs among them, stay as they are stored.

import { fill, h } from "../dom.js";
import { field, group, input, select, textarea } from "../fields.js";
import { secretVariable } from "./command.js";

/** @import { Flag } from "./command.js" */
/** @typedef {"keep" | "set" | "clear"} Mode */

/** @type {Record<"newSet" | "set" | "overrides", [Mode, string][]>} */
const MODES = {
  newSet: [
    ["keep", "Default"],
    ["set", "Set"],
  ],
  set: [
    ["keep", "Keep"],
    ["set", "Change"],
    ["clear", "Use the default"],
  ],
  overrides: [
    ["keep", "Keep"],
    ["set", "Override"],
    ["clear", "Use the set's value"],
  ],
};

/**
 * @param {V1.ParameterDeclaration} declaration
 * @param {V1.Parameter} [stored]
 */
function control({ type, secret, default_value, allowed_values }, stored) {
  const value = stored?.value ?? default_value ?? "";
  if (stored?.from_output)
    return input("", { placeholder: `Output ${stored.from_output.stack_set}.${stored.from_output.output}` });
  if (secret || stored?.secret)
    return input("", { type: "password", autocomplete: "new-password", placeholder: value });
  if (allowed_values.length && !/list/i.test(type)) {
    return select(
      [...new Set([...allowed_values, value])].map((one) => [one, one]),
      value,
    );
  }
  return value.includes("\n") || type === "json" ? textarea(value) : input(value);
}

/**
 * @param {V1.ParameterDeclaration} declaration
 * @param {V1.Parameter | undefined} stored
 * @param {[Mode, string][]} modes
 */
function parameterRow(declaration, stored, modes) {
  const { name, type, description, default_value } = declaration;
  const value = control(declaration, stored);
  const isRequired = !stored && default_value === undefined;
  const mode = select(
    isRequired
      ? [
          ["keep", "Required"],
          ["set", "Set"],
        ]
      : modes,
    "keep",
    { "aria-label": `What to do with ${name}` },
  );
  const initial = value.value;
  value.oninput = () => (mode.value = "set");
  mode.oninput = () => {
    if (mode.value !== "set") value.value = initial;
    value.disabled = mode.value === "clear";
  };
  return {
    node: h("div", "parameter", field(name, value, description || type), mode),
    read: () => ({ name, mode: mode.value, value: value.value, isSecret: value.type === "password" }),
  };
}

/**
 * @param {keyof typeof MODES} purpose
 * @param {V1.ParameterDeclaration[]} declarations
 * @param {V1.Parameter[]} inForce
 */
export function parametersForm(purpose, declarations, inForce) {
  const body = h("div", "stack");
  const node = group(purpose === "overrides" ? "Overrides" : "Parameters", body);
  /** @type {Map<string, ReturnType<typeof parameterRow>>} By declaration, so that what was typed survives a new template. */
  let rows = new Map();

  /** @param {V1.ParameterDeclaration[]} declared */
  function declare(declared) {
    const explicit = inForce.filter(({ source }) => source !== "PARAMETER_SOURCE_DEFAULT");
    rows = new Map(
      declared.map((one) => {
        const [key, stored] = [JSON.stringify(one), explicit.find(({ name }) => name === one.name)];
        return [key, rows.get(key) ?? parameterRow(one, stored, MODES[purpose])];
      }),
    );
    fill(
      body,
      [...rows.values()].map((row) => row.node),
    );
    node.hidden = !declared.length;
  }

  function read() {
    const all = [...rows.values()].map((row) => row.read());
    const [given, cleared] = [all.filter(({ mode }) => mode === "set"), all.filter(({ mode }) => mode === "clear")];
    const [values, clear] = [given.map(({ name, value }) => ({ name, value })), cleared.map(({ name }) => name)];
    /** @type {Flag[]} */
    const flags = [];
    for (const { name, value, isSecret } of given) {
      flags.push(isSecret ? ["--parameter-env", `${name}=${secretVariable(name)}`] : ["-P", `${name}=${value}`]);
    }
    for (const name of clear) flags.push(["--clear-parameter", name]);
    return {
      changes: flags.length ? { values, clear, keep_existing: true } : undefined,
      flags,
      manifest: Object.fromEntries(
        given.map(({ name, value, isSecret }) => [name, isSecret ? { env: secretVariable(name) } : value]),
      ),
    };
  }

  declare(declarations);
  return { node, declare, read };
}
