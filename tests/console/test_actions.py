"""The eight actions, each with its plan and its command."""

import json

from console.user import ACCOUNTS, REGIONS, TEMPLATE, User
from playwright.sync_api import expect

ORGANIZATION = {
    "management_account": "999999999999",
    "root": "r-ab12",
    "units": [
        {"id": "ou-ab12-dev00000", "name": "Dev", "parent": "r-ab12"},
        {"id": "ou-ab12-prod0000", "name": "Prod", "parent": "r-ab12"},
    ],
    "accounts": [
        {"id": ACCOUNTS[0], "name": "web", "parent": "ou-ab12-dev00000"},
        {"id": ACCOUNTS[1], "name": "playground", "parent": "ou-ab12-dev00000"},
        {"id": ACCOUNTS[2], "name": "cards", "parent": "ou-ab12-prod0000"},
    ],
}


def start_creating(user: User, name: str) -> None:
    user.button("Create stack set").click()
    user.field("Name").fill(name)
    user.field("Template").fill(TEMPLATE)
    user.field("Accounts").fill(ACCOUNTS[0])
    user.field("Regions").fill(REGIONS[0])


def test_the_eight_actions(user: User) -> None:
    (user.desk.path / "organization.json").write_text(json.dumps(ORGANIZATION))
    user.desk.run("org", "import", "organization.json")
    (user.desk.path / "windows.yaml").write_text(TEMPLATE, encoding="utf-16", newline="\r\n")
    user.sign_in()
    user.sees("No stack sets")

    user.button("Create stack set").click()
    user.field("Name").fill("app")
    user.field("Template file").set_input_files(user.desk.path / "windows.yaml")
    user.field("ApiKey").fill("hunter2")
    user.field("Permission model").select_option("PERMISSION_MODEL_SERVICE_MANAGED")
    user.dialog.get_by_role("checkbox", name="Dev").check()
    user.field("Regions").fill(", ".join(REGIONS))
    expect(user.dialog.get_by_role("status")).to_have_text("4 instances selected")
    user.dialog.get_by_role("checkbox", name="playground").check()
    user.field("Account filter").select_option("ACCOUNT_FILTER_DIFFERENCE")
    assert "hunter2" not in user.review("Creates the set app", "Create 2 instances")
    user.submit("Create", then="Succeeded")
    assert user.stack_value() == "dev none hunter2"

    user.go("sets/app")
    user.button("Add stacks").click()
    user.dialog.get_by_role("checkbox", name="Prod").check()
    assert "instances create app" in user.review("Create 2 instances")
    user.submit("Add stacks", then="Succeeded")

    user.go("sets/app")
    user.button("Edit details").click()
    user.field("Env").select_option("prod")
    assert user.review("Update 4 instances", "dev → prod") == "stackfleet set update app --existing -P Env=prod"
    user.submit("Update", then="Succeeded")
    assert user.stack_value() == "prod none hunter2"

    user.go("sets/app")
    user.button("Override parameters").click()
    expect(user.field("Env")).to_have_value("prod")
    user.field("Accounts").fill(ACCOUNTS[2])
    user.field("Note").fill("special")
    user.review("Update 2 instances", "Leaves 2 instances alone")
    user.submit("Override", then="Succeeded")
    assert (user.stack_value(), user.stack_value(ACCOUNTS[2])) == ("prod none hunter2", "prod special hunter2")

    user.go("sets/app")
    user.button("Edit automatic deployment").click()
    user.field("An account that leaves keeps its stacks").check()
    assert "--retain-on-removal" in user.review("auto_deployment")
    user.submit("Save", then="Succeeded")
    user.go("sets/app/parameters")
    user.sees("An account that leaves keeps its stacks")

    next(user.desk.path.glob(f".stackfleet/local/{ACCOUNTS[0]}/{REGIONS[0]}/*/Thing.json")).unlink()
    user.button("Detect drift").click()
    user.review("Check 4 instances")
    user.submit("Detect drift", then="Succeeded")
    user.go("sets/app/drift")
    user.sees("1 drifted")
    user.button(ACCOUNTS[0]).click()
    expect(user.dialog.get_by_role("row", name="Thing").first).to_contain_text("Deleted")
    user.page.keyboard.press("Escape")

    user.button("Delete set").click()
    expect(user.dialog.get_by_role("alert")).to_contain_text("instances")
    user.page.keyboard.press("Escape")
    user.button("Delete stacks").click()
    user.dialog.get_by_role("checkbox", name="Root").check()
    user.review("Delete 4 instances")
    expect(user.dialog.get_by_role("button", name="Delete stacks")).to_be_disabled()
    user.field("Type app to confirm").fill("app")
    user.submit("Delete stacks", then="Succeeded")

    user.go("sets/app")
    user.button("Delete set").click()
    user.field("Type app to confirm").fill("app")
    user.submit("Delete set")
    user.sees("No stack sets")


def test_the_commands_do_what_the_forms_would(user: User) -> None:
    note = "it's $HOME; `id`"
    user.sign_in("?home-region=eu-west-1")
    start_creating(user, "app")
    user.field("Note").fill(note)
    user.field("ApiKey").fill("hunter2")
    user.dialog.get_by_text("Rollout", exact=True).click()
    user.field("Accounts at once").fill("50%")
    user.shell(user.review("Create 1 instance"), API_KEY="from-the-shell")
    assert user.stack_value() == f"dev {note} from-the-shell"

    user.go("sets/app?home-region=eu-west-1")
    user.button("Edit details").click()
    user.field("Description").fill("--not a flag")
    user.field("What to do with Note").select_option("clear")
    user.field("ApiKey").fill("hunter3")
    user.dialog.get_by_text("Rollout", exact=True).click()
    user.field("Failure tolerance").fill("1")
    command = user.review("Update 1 instance")
    assert "hunter3" not in command
    user.shell(command, API_KEY="another")
    assert user.stack_value() == "dev none another"

    # The set has changed since the plan on show.
    user.dialog.get_by_role("button", name="Update").click()
    expect(user.dialog.get_by_role("alert")).to_contain_text("This is the new plan")
    user.submit("Update", then="Succeeded")
    assert user.stack_value() == "dev none hunter3"


def test_an_edit_keeps_a_value_that_comes_from_an_output(user: User) -> None:
    user.apply(name="base")
    user.apply(parameters={"Note": {"output": "base.Where"}})
    user.sign_in("sets/app")
    user.button("Edit details").click()
    user.field("Env").select_option("prod")
    user.submit("Update", then="Succeeded")
    assert user.stack_value() == "prod dev in us-east-1 unset"


def test_creating_never_takes_over_a_set(user: User) -> None:
    user.sign_in()
    start_creating(user, "app")
    user.review("Creates the set app")
    user.apply(description="Someone else's")
    user.dialog.get_by_role("button", name="Create").click()
    user.review("There already is a set named app")
    expect(user.dialog.get_by_role("button", name="Create")).to_be_disabled()
    user.sees("Someone else's")


def test_a_delegated_administrator_deploys_to_units_and_skips_a_suspended_account(user: User) -> None:
    (user.desk.path / "organization.json").write_text(json.dumps(ORGANIZATION))
    user.desk.run("org", "import", "organization.json")
    user.desk.run("org", "suspend", ACCOUNTS[1])
    user.desk.run("org", "access", "--register", ACCOUNTS[2])
    token = user.desk.json("token", "create", "member", "--role", "operator", "--account", ACCOUNTS[2])["token"]
    user.sign_in(token=token)
    user.page.get_by_label("Call as").select_option("delegated")
    expect(user.page.get_by_role("link", name="Workers")).to_have_attribute("href", "#/workers?call-as=delegated-admin")
    start_creating(user, "app")
    user.dialog.get_by_role("checkbox", name="Root").check()
    user.field("Account filter").select_option("ACCOUNT_FILTER_DIFFERENCE")
    user.shell(user.review("Create 1 instance", "Skip 1 instance"), STACKFLEET_AS_ACCOUNT=ACCOUNTS[2])
    user.page.keyboard.press("Escape")
    user.page.get_by_role("link", name="Succeeded").click()
    user.button("List").click()
    expect(user.page.get_by_role("row", name=ACCOUNTS[1])).to_contain_text("Skipped")
