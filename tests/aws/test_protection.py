"""`protect` and releases, which are set up with Stackfleet's own commands, bind AWS's clients too."""

from aws.support import EAST, A, B, C, Fleet, StackSet, refused


def test_a_delete_past_the_limit_is_refused_and_an_update_keeps_the_limit(fleet: Fleet, one: StackSet) -> None:
    one.deploy([A, B, C], [EAST])
    fleet.desk.run("set", "update", one.name, "--max-deletes", "1")
    updated = one.finish(one.update_stack_set(UsePreviousTemplate=True, Description="only a setting"))
    assert updated["StatusDetails"]["TotalStackInstancesCount"] == 3

    with refused("ValidationError", "it would delete 2 stacks of 3, and protect.max_deletes allows 1"):
        one.delete_stack_instances(Accounts=[A, B], Regions=[EAST], RetainStacks=False)
    one.finish(one.delete_stack_instances(Accounts=[A], Regions=[EAST], RetainStacks=False))
    assert [instance["Account"] for instance in one.instances()] == [B, C]
