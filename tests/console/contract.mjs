// Prints the types of the API's JSON, from the .proto files that it is given, so that the console is checked against them.

import { readFileSync } from "node:fs";

const SCALARS = { string: "string", bool: "boolean", uint32: "number", int32: "number" };

/** Times, durations, bytes and 64-bit numbers are strings. */
const typeOf = (name) => SCALARS[name] ?? (/^[a-z]/.test(name) ? "string" : name);

function member([, label, mapped, type, name]) {
  if (mapped) return `${name}: Record<string, ${typeOf(mapped)}>;`;
  const isOptional = label === "optional" || type.startsWith("google.");
  return `${name}${isOptional ? "?" : ""}: ${typeOf(type)}${label === "repeated" ? "[]" : ""};`;
}

const source = process.argv
  .slice(2)
  .map((path) => readFileSync(path, "utf8").replace(/\/\/.*/g, ""))
  .join("\n");
const blocks = (keyword) => [...source.matchAll(new RegExp(`^${keyword} (\\w+) \\{(\\}|[^]*?^\\})`, "gm"))];
const FIELD = /(?:(optional|repeated) )?(?:map<\w+, (\w+)>|([\w.]+)) (\w+) = \d+/g;
const methods = [...source.matchAll(/rpc (\w+)\((\w+)\)\s+returns \((?:stream )?(\w+)\)/g)];

const declarations = [
  "type Given<T> = T extends (infer Item)[] ? Given<Item>[] : T extends object ? { [K in keyof T]?: Given<T[K]> } : T;",
  ...blocks("enum").map(([, name, body]) => `type ${name} = "${body.match(/\w+(?= = )/g).join('" | "')}";`),
  ...blocks("message").map(
    ([, name, body]) => `interface ${name} { ${[...body.matchAll(FIELD)].map(member).join(" ")} }`,
  ),
  "interface Methods {",
  ...methods.map(([, name, request, response]) => `${name}: { request: Given<${request}>; response: ${response} };`),
  "}",
];
console.log(`declare namespace V1 {\n${declarations.join("\n")}\n}`);
