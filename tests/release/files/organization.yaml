management_account: "999999999999"
root: r-ab12
units:
  - {id: ou-ab12-dev00000, name: Dev, parent: r-ab12}
  - {id: ou-ab12-prod0000, name: Prod, parent: r-ab12}
  - {id: ou-ab12-payments, name: Payments, parent: ou-ab12-prod0000}
  - {id: ou-ab12-lab00000, name: Lab, parent: r-ab12}
accounts:
  - {id: "333333333301", name: web-dev, parent: ou-ab12-dev00000, tags: {tier: web}}
  - {id: "333333333302", name: data-dev, parent: ou-ab12-dev00000}
  - {id: "333333333303", name: playground, parent: ou-ab12-dev00000}
  - {id: "444444444401", name: web-prod, parent: ou-ab12-prod0000, tags: {tier: web}}
  - {id: "444444444402", name: legacy-prod, parent: ou-ab12-prod0000, status: SUSPENDED}
  - {id: "444444444403", name: cards-prod, parent: ou-ab12-payments}
  - {id: "555555555501", name: lab, parent: ou-ab12-lab00000}
