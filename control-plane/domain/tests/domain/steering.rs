use stackfleet_domain::access::{Permission, Principal, Role};
use stackfleet_domain::driver::Driver;
use stackfleet_domain::feature::{Features, WorkerRequirement};
use stackfleet_domain::ids::{OperationKey, Stamp, Time};
use stackfleet_domain::instance::Verdict;
use stackfleet_domain::operation::OperationStatus;
use stackfleet_domain::operation::OperationStatus::{Paused, Queued, Running, Stopped, Stopping, Succeeded};
use stackfleet_domain::rollout::{Claim, Hold, Need, Rollout, Steered, Steering, share_slots};
use stackfleet_domain::set::{Amount, ConcurrencyMode, Preferences, Wave};

use crate::support::{id, listed, manifest, run_until_held, start_of};

/// Six targets. The first is a canary, and the waves `prod` and `last` each need approval.
fn rollout() -> Rollout {
    let wave = |name, size, needs_approval| Wave { size, needs_approval, ..Wave::named(id(name)) };
    let waves = vec![
        wave("canary", Some(Amount::Count(1)), false),
        wave("prod", Some(Amount::Count(4)), true),
        wave("last", None, true),
    ];
    listed(&start_of(&manifest(6, &["eu-west-1"], waves)).unwrap(), 10).0
}

fn steer(
    steering: Steering,
    status: OperationStatus,
    rollout: Option<&mut Rollout>,
) -> Result<OperationStatus, String> {
    let (operation, stamp) = (Steered { id: &id("release"), status, rollout }, Stamp { by: "approver", at: Time(7) });
    steering.apply(operation, stamp).map(|(status, _)| status).map_err(|refusal| refusal.to_string())
}

#[test]
fn an_approval_without_a_name_opens_only_the_wave_that_waits() {
    let mut rollout = rollout();
    assert!(steer(Steering::Approve(None), Running, Some(&mut rollout)).unwrap_err().contains("none is waiting"));
    run_until_held(&mut rollout, Time(0));
    assert_eq!(steer(Steering::Approve(None), Running, Some(&mut rollout)), Ok(Running));
    run_until_held(&mut rollout, Time(0));
    assert_eq!((rollout.finished(), rollout.hold()), (5, Some(Hold::Approval(id("last")))));
    let approvals: Vec<_> = rollout.waves().map(|(stage, _)| stage.approval.clone()).collect();
    assert_eq!(approvals, [None, Some(("approver".to_owned(), Time(7))), None]);
}

#[test]
fn a_wave_can_be_approved_ahead_but_not_past_an_earlier_approval() {
    let mut rollout = rollout();
    steer(Steering::Approve(Some(id("last"))), Running, Some(&mut rollout)).unwrap();
    run_until_held(&mut rollout, Time(0));
    assert_eq!((rollout.finished(), rollout.hold()), (1, Some(Hold::Approval(id("prod")))));
    let refusal = steer(Steering::Approve(Some(id("canary"))), Running, Some(&mut rollout)).unwrap_err();
    assert!(refusal.contains("no wave canary that needs approval"), "{refusal}");
}

#[test]
fn a_pause_starts_nothing_and_lets_work_in_flight_end() {
    let mut rollout = rollout();
    rollout.start(1);
    assert_eq!(steer(Steering::Pause, Running, Some(&mut rollout)), Ok(Paused));
    assert_eq!(rollout.need(), Need::Outcomes);
    rollout.record(0, &Verdict::Succeeded);
    assert_eq!(steer(Steering::Approve(None), Paused, Some(&mut rollout)), Ok(Paused));
    assert_eq!((rollout.room(), rollout.hold()), (0, Some(Hold::Pause)));
    assert_eq!(steer(Steering::Resume, Paused, Some(&mut rollout)), Ok(Running));
    assert_eq!(rollout.room(), 1);
}

#[test]
fn an_operation_that_is_queued_stopping_or_ended_takes_only_what_makes_sense() {
    assert_eq!(steer(Steering::Stop, Queued, None), Ok(Stopped));
    assert!(steer(Steering::Pause, Queued, None).unwrap_err().contains("has not started"));
    let mut rollout = rollout();
    assert_eq!(steer(Steering::Stop, Running, Some(&mut rollout)), Ok(Stopping));
    assert_eq!(steer(Steering::Stop, Stopping, Some(&mut rollout)), Ok(Stopping));
    assert!(steer(Steering::Resume, Stopping, Some(&mut rollout)).unwrap_err().contains("it is stopping"));
    assert!(steer(Steering::Stop, Succeeded, None).unwrap_err().contains("already ended as SUCCEEDED"));
}

#[test]
fn the_pace_changes_in_later_waves_too_and_the_tolerance_cannot_change() {
    let mut rollout = rollout();
    let (max_concurrent, concurrency_mode) = (Some(Amount::Count(3)), Some(ConcurrencyMode::Soft));
    let faster = Preferences { max_concurrent, concurrency_mode, ..Preferences::default() };
    let lenient = Preferences { failure_tolerance: Some(Amount::Count(1)), ..faster.clone() };
    assert!(steer(Steering::Pace(lenient), Running, Some(&mut rollout)).unwrap_err().contains("nothing else"));
    steer(Steering::Pace(faster), Running, Some(&mut rollout)).unwrap();
    run_until_held(&mut rollout, Time(0));
    steer(Steering::Approve(None), Running, Some(&mut rollout)).unwrap();
    assert_eq!(rollout.room(), 3);
}

#[test]
fn operators_and_administrators_may_approve() {
    let may = |role| Principal::built_in("caller", role).check(Permission::Approve).is_ok();
    assert_eq!([Role::Viewer, Role::Operator, Role::Admin, Role::Worker].map(may), [false, true, true, false]);
}

#[test]
fn slots_go_to_the_rollout_with_the_fewest_in_flight_and_then_to_the_one_that_waited_longest() {
    let workers = WorkerRequirement::new(Driver::Noop, Features::NONE);
    let claim = |key, in_flight, served_at, room| Claim {
        in_flight,
        served_at: Time(served_at),
        operation: OperationKey(key),
        workers,
        room,
    };
    let mut slots = 1..=5;
    let shares = share_slots([claim(1, 2, 0, 9), claim(2, 0, 9, 9), claim(3, 0, 1, 1)], |_| slots.next());
    assert_eq!(shares.into_values().collect::<Vec<_>>(), [vec![4], vec![2, 3, 5], vec![1]]);
}
