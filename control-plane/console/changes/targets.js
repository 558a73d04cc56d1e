// Picks accounts, units and regions. What they come to is for the server to say, in the plan.

import { h } from "../dom.js";
import { Incomplete, announce, checkbox, field, input, itemsIn, option, select, textarea } from "../fields.js";
import { words } from "../format.js";
import { nameAndId, organizationTree } from "../organization-tree.js";

/** @import { Flag } from "./command.js" */

/** @type {[V1.AccountFilter, string][]} */
const FILTERS = [
  ["ACCOUNT_FILTER_INTERSECTION", "Only these accounts, within the units"],
  ["ACCOUNT_FILTER_DIFFERENCE", "The units, without these accounts"],
  ["ACCOUNT_FILTER_UNION", "The units, and these accounts too"],
];

/**
 * @param {object} setting
 * @param {V1.Organization} [setting.organization]
 * @param {boolean} setting.hasUnits as a service-managed set does
 * @param {boolean} [setting.narrows] whether it picks among instances that exist
 * @param {string[]} [setting.accounts] to start with
 * @param {string[]} [setting.regions]
 */
export function targetsForm({ organization, hasUnits, narrows = false, ...start }) {
  const accounts = textarea(start.accounts?.join(", "));
  const regions = input(start.regions?.join(", "), { placeholder: narrows ? "All regions" : "" });
  const filter = select(FILTERS);
  const filterField = field("Account filter", filter);
  /** @type {Set<string>} */
  const units = new Set();
  /** @type {Map<string, HTMLInputElement>} */
  const accountBoxes = new Map();

  /** @param {V1.Unit} unit */
  function unitOption(unit) {
    const box = checkbox();
    box.oninput = () => (box.checked ? units.add(unit.id) : units.delete(unit.id));
    return [h("span", "unit-pick", option(box, nameAndId(unit))), h("span", "unit-name", nameAndId(unit))];
  }

  /** @param {V1.Account} account */
  function accountOption(account) {
    const box = checkbox(itemsIn(accounts).includes(account.id));
    accountBoxes.set(account.id, box);
    box.oninput = () => {
      accounts.value = [
        ...itemsIn(accounts).filter((id) => id !== account.id),
        ...(box.checked ? [account.id] : []),
      ].join(", ");
    };
    return option(box, nameAndId(account));
  }

  const node = h(
    "div",
    "targets stack",
    organization && organizationTree(organization, unitOption, accountOption),
    field("Accounts", accounts, "Ids, separated by commas, spaces or lines."),
    filterField,
    field("Regions", regions, "Such as us-east-1, eu-west-1. They go in this order."),
  );
  const pickedUnits = () => (node.classList.contains("has-units") ? [...units] : []);
  node.oninput = () => {
    const listed = new Set(itemsIn(accounts));
    accountBoxes.forEach((box, id) => (box.checked = listed.has(id)));
    filterField.hidden = !listed.size || !pickedUnits().length;
  };

  /** @param {boolean} allowed */
  function allowUnits(allowed) {
    node.classList.toggle("has-units", allowed);
    announce(node);
  }

  function read() {
    const [ous, ids, names] = [pickedUnits(), itemsIn(accounts), itemsIn(regions)];
    if (!ous.length && !ids.length) throw new Incomplete("Choose the targets to see the plan.");
    if (!names.length && !narrows) throw new Incomplete("Name the regions to see the plan.");
    const rule = { ous, accounts: ids, regions: names, filter: filterField.hidden ? undefined : filter.value };
    /** @type {Flag[]} */
    const flags = [
      ous.length > 0 && ["--ous", ous.join()],
      ids.length > 0 && ["--accounts", ids.join()],
      rule.filter && ["--filter", words(rule.filter)],
      names.length ? ["--regions", names.join()] : ["--all-regions"],
    ];
    return { rule, targets: { ...rule, all_regions: !names.length }, flags };
  }

  allowUnits(hasUnits);
  return {
    node,
    read,
    allowUnits,
    isBlank: () => !pickedUnits().length && !itemsIn(accounts).length && !itemsIn(regions).length,
  };
}
