"""Sign-in, roles, requests from other sites, and users' text."""

from console.user import ACCOUNTS, TEMPLATE, User
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)><b id=injected>bold"


def test_signing_in_and_out(user: User) -> None:
    page = user.page
    user.go("workers")
    page.get_by_label("Token").fill("wrong")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Token").fill(user.token)
    page.keyboard.press("Enter")
    user.sees("Ready")
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()

    page.goto(f"{user.address}/#token={user.token}")
    user.sees("No stack sets")
    assert user.token not in page.url
    assert page.context.cookies() == []
    user.go("organization")
    user.sees("No organization yet")
    user.go("sets/absent")
    expect(user.button("Try again")).to_be_visible()


def test_a_viewer_has_no_controls_and_is_signed_out_when_revoked(user: User) -> None:
    user.apply("--detach", "--operation-id", "held", waves=[{"name": "all", "approval": True}])
    token = user.desk.json("token", "create", "reader", "--role", "viewer")["token"]
    user.sign_in(token=token)
    user.sees("Needs approval")
    expect(user.page.get_by_role("main").get_by_role("button")).to_have_count(0)
    user.go("sets/app/template")
    user.sees("Stackfleet::Test::Resource")
    expect(user.page.get_by_role("main").get_by_role("button")).to_have_count(0)
    user.go("sets/app/operations/held")
    expect(user.page.get_by_role("main").get_by_role("button")).to_have_text(["Grid", "List"])

    stop = f"{user.address}/console/api/StackSetService/StopOperation"
    answer = user.page.request.post(stop, data={"stack_set": "app"}, headers={"Authorization": f"Bearer {token}"})
    assert answer.json()["error"]["code"] == "PermissionDenied"
    user.desk.run("token", "revoke", "reader")
    expect(user.page.get_by_label("Token")).to_be_visible()


def test_what_another_site_could_send_is_refused(user: User) -> None:
    user.desk.run("set", "create", "app", "--template", "template.yaml")
    user.sign_in()
    url, body = f"{user.address}/console/api/StackSetService/DeleteStackSet", '{"stack_set": "app"}'
    request = user.page.request
    assert request.post(url, data=body, headers={"Content-Type": "application/json"}).status == 401
    plain = {"Content-Type": "text/plain", "Authorization": f"Bearer {user.token}"}
    assert request.post(url, data=body, headers=plain).status == 400
    asking = {"Origin": "http://127.0.0.1:9", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in request.fetch(url, method="OPTIONS", headers=asking).headers
    assert "default-src 'none'" in request.get(user.address).headers["content-security-policy"]
    user.desk.run("set", "show", "app")


def test_markup_stays_text(user: User) -> None:
    def sees_only_text() -> None:
        user.sees(MARKUP)
        expect(user.page.locator("#injected, img[src=x]")).to_have_count(0)

    user.apply()
    (user.desk.path / "template.yaml").write_text(f"Description: {MARKUP}\n{TEMPLATE}")
    user.apply("--operation-id", "marked", description=MARKUP, parameters={"Needs": MARKUP}, code=1)
    user.sign_in()
    sees_only_text()
    for tab in ["instances", "parameters", "template"]:
        user.go(f"sets/app/{tab}")
        expect(user.page.locator(".tabs + div")).to_contain_text(MARKUP)
        sees_only_text()

    user.go("sets/app/revisions")
    user.button("Compare").click()
    expect(user.dialog).to_contain_text(f"+ Description: {MARKUP}")
    sees_only_text()

    user.go("sets/app/operations/marked")
    expect(user.page.get_by_role("cell", name=MARKUP)).to_be_visible()
    user.page.get_by_role("button", name=ACCOUNTS[0]).click()
    expect(user.dialog.get_by_role("alert")).to_contain_text(MARKUP)
    sees_only_text()
