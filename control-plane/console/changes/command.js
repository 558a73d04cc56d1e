// Writes commands for a POSIX shell.

import { DEFAULT_HOME_REGION, scope } from "../route.js";

/** @typedef {[name: string, value?: string] | false | "" | undefined} Flag */

const WIDTH = 56;

/** @param {string} word */
const quoted = (word) => (/^[\w%+,./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`);

/** @param {string} parameter whose secret the command takes from the environment */
export const secretVariable = (parameter) =>
  parameter
    .replace(/([a-z0-9])([A-Z])/g, "$1_$2")
    .replace(/\W|^(?=\d)/g, "_")
    .toUpperCase();

/**
 * @param {string[]} words such as `set`, `update` and the set's name
 * @param {Flag[]} [flags] of which the absent ones are left out
 */
export function command(words, flags = []) {
  const { homeRegion, isDelegated } = scope();
  /** @type {Flag[]} */
  const scoped = [
    homeRegion !== DEFAULT_HOME_REGION && ["--home-region", homeRegion],
    isDelegated && ["--call-as", "delegated-admin"],
  ];
  const lines = [["stackfleet", ...words].map(quoted).join(" ")];
  for (const flag of [...flags, ...scoped]) {
    if (!flag) continue;
    const text = flag
      .flatMap((word) => (word === undefined ? [] : quoted(word)))
      .join(flag[1]?.startsWith("-") ? "=" : " ");
    const line = lines.pop() ?? "";
    lines.push(...(line.length + text.length < WIDTH ? [`${line} ${text}`] : [line, `  ${text}`]));
  }
  return lines.join(" \\\n");
}

/** @type {(value: unknown) => boolean} */
const isEmpty = (value) =>
  value === undefined || (typeof value === "object" && Object.values(value ?? {}).every(isEmpty));

/**
 * A mapping as lines of YAML, less its empty values.
 * @param {object} mapping
 * @returns {string[]}
 */
function yaml(mapping) {
  return Object.entries(mapping).flatMap(([name, value]) => {
    const key = /^[a-z]\w*$/i.test(name) ? name : JSON.stringify(name);
    if (isEmpty(value)) return [];
    if (typeof value !== "object") return `${key}: ${JSON.stringify(value)}`;
    if (!Array.isArray(value)) return [`${key}:`, ...yaml(value).map((line) => `  ${line}`)];
    if (typeof value[0] !== "object") return `${key}: [${value.map((item) => JSON.stringify(item)).join(", ")}]`;
    return [`${key}:`, ...value.flatMap((item) => yaml(item).map((line, index) => `  ${index ? " " : "-"} ${line}`))];
  });
}

/**
 * A command that writes a manifest, and one that applies it.
 * @param {string} name
 * @param {object} manifest
 */
export function applyCommand(name, manifest) {
  const file = `${name}.manifest.yaml`;
  return [`cat > ${quoted(file)} <<'EOF'`, ...yaml(manifest), "EOF", command(["apply", file])].join("\n");
}
