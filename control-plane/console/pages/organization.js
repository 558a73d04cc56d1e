// The organization's units and accounts.

import { fill, h } from "../dom.js";
import { input } from "../fields.js";
import { number } from "../format.js";
import { loadOrganization, nameAndId, organizationTree } from "../organization-tree.js";
import { code, empty, figures, heading, status, table } from "../widgets.js";

const MOST_MATCHES = 200;

export async function organizationPage() {
  const title = heading("Organization", "What service-managed sets deploy to.");
  const organization = await loadOrganization();
  if (!organization) {
    const commands = [code("stackfleet org import FILE"), " or ", code("stackfleet org sync")];
    return [title, empty("No organization yet", "Load one with ", commands, ".")];
  }
  const { accounts, units, management_account } = organization;
  const delegates = organization.delegated_administrators?.accounts ?? [];

  /** @param {V1.Account} account */
  const marks = ({ id, tags, status: standing }) => [
    standing === "ACCOUNT_STATUS_SUSPENDED" && status(standing),
    id === management_account && h("span", "chip", "management account"),
    delegates.includes(id) && h("span", "chip", "delegated administrator"),
    Object.entries(tags).map(([key, value]) => h("span", "chip", `${key}=${value}`)),
  ];
  const tree = organizationTree(
    organization,
    (unit) => h("strong", {}, nameAndId(unit)),
    (account) => h("div", "row", h("span", {}, nameAndId(account)), marks(account)),
  );

  /** @param {string} text */
  function matches(text) {
    const found = accounts.filter(({ id, name }) => `${name} ${id}`.toLowerCase().includes(text));
    const rows = found
      .slice(0, MOST_MATCHES)
      .map((account) => [
        nameAndId(account),
        nameAndId(units.find((unit) => unit.id === account.parent) ?? { id: account.parent, name: "Root" }),
        h("div", "row", marks(account)),
      ]);
    if (!found.length) return empty("No account matches", "Try a part of its name or id.");
    const rest = found.length - rows.length;
    return [table(["Account", "Unit", "Notes"], rows), rest > 0 && h("p", "muted", `And ${number(rest)} more.`)];
  }

  const shown = h("div", "stack", tree);
  const search = input("", { type: "search", placeholder: "Find an account", "aria-label": "Find an account" });
  search.oninput = () => fill(shown, search.value.trim() ? matches(search.value.trim().toLowerCase()) : tree);
  const summary = figures({
    Accounts: number(accounts.length),
    Units: number(units.length),
    "Management account": management_account,
    "Trusted access": organization.trusted_access ? "On" : "Off",
  });
  return [title, summary, h("div", "row", search), shown];
}
