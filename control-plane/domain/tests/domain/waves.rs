use std::time::Duration;

use stackfleet_domain::ids::Time;
use stackfleet_domain::instance::{Failure, Verdict};
use stackfleet_domain::rollout::{Hold, Lane, Need};
use stackfleet_domain::set::{Amount, Preferences, Wave};

use crate::support::{account, id, listed, manifest, run_until_held, start_of};

const A: &str = "eu-west-1";
const B: &str = "us-east-1";

fn wave(name: &str) -> Wave {
    Wave::named(id(name))
}

fn sized(name: &str, size: Amount) -> Wave {
    Wave { size: Some(size), ..wave(name) }
}

/// Each wave with its targets in order, written as the account's number and `a` or `b` for the region.
fn assignment(accounts: u8, waves: Vec<Wave>, page_size: usize) -> String {
    let (rollout, targets) = listed(&start_of(&manifest(accounts, &[A, B], waves)).unwrap(), page_size);
    let of_lane = |lane: &Lane| {
        let letter = if lane.region.as_str() == A { 'a' } else { 'b' };
        let numbers = lane.positions().map(|position| targets[position as usize].0.as_str().trim_start_matches('0'));
        format!("{} {letter}{}", rollout.wave_of(lane).unwrap(), numbers.collect::<String>())
    };
    rollout.lanes().iter().map(of_lane).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_target_belongs_to_the_first_wave_that_takes_it_whatever_the_size_of_a_page() {
    let waves = vec![
        Wave { accounts: vec![account(2)], regions: vec![id(B)], ..wave("canary") },
        sized("few", Amount::Count(2)),
        sized("half", Amount::Percentage(50)),
    ];
    for page_size in [1, 2, 3, 100] {
        assert_eq!(
            assignment(7, waves.clone(), page_size),
            "canary b2, few a12, few b13, half a345, half b456, rest a67, rest b7"
        );
    }
}

#[test]
fn a_share_is_at_least_one_and_a_wave_that_takes_all_leaves_no_rest() {
    let waves = vec![sized("tiny", Amount::Percentage(1)), wave("all")];
    assert_eq!(assignment(2, waves, 10), "tiny a1, tiny b1, all a2, all b2");
}

#[test]
fn waves_that_could_not_do_what_they_say_are_refused() {
    let one = || sized("one", Amount::Count(1));
    for (waves, cause) in [
        (vec![wave("all"), one()], "waves[0]: it takes every target"),
        (vec![one(), one()], "waves[1]: another wave is named one"),
        (vec![sized("none", Amount::Count(0))], "a count of 1 or more"),
        (vec![sized("rest", Amount::Count(1))], "the name `rest`"),
        (vec![Wave { units: vec![id("ou-prod")], ..wave("prod") }], "no organization"),
        (vec![Wave { bake: Duration::from_hours(31 * 24), ..one() }], "at most 30 days"),
    ] {
        let refusal = start_of(&manifest(2, &[A], waves)).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_wave_that_misses_every_target_is_pointed_out_and_still_needs_its_approval() {
    let typo = Wave { accounts: vec![account(9)], needs_approval: true, ..wave("canary") };
    let start = start_of(&manifest(2, &[A], vec![typo])).unwrap();
    assert_eq!(start.notices, ["wave canary takes none of the targets"]);
    assert_eq!(listed(&start, 10).0.hold(), Some(Hold::Approval(id("canary"))));
}

#[test]
fn a_bake_begins_when_its_wave_ends_and_the_last_wave_has_none() {
    let (bake, ended) = (Duration::from_secs(60), Time(5_000_000));
    let waves = vec![Wave { bake, ..sized("canary", Amount::Count(1)) }, Wave { bake, ..wave("all") }];
    let (mut rollout, _) = listed(&start_of(&manifest(3, &[A], waves)).unwrap(), 10);
    rollout.note_time(Time(0));
    run_until_held(&mut rollout, ended);
    assert_eq!((rollout.hold(), rollout.alarm()), (Some(Hold::Bake(id("canary"))), Some(ended.plus(bake))));

    run_until_held(&mut rollout, Time(ended.plus(bake).0 - 1));
    assert_eq!(rollout.finished(), 1);
    run_until_held(&mut rollout, ended.plus(bake));
    assert_eq!((rollout.finished(), rollout.need()), (3, Need::End));
}

#[test]
fn the_tolerance_is_that_of_the_wave() {
    let lenient = Preferences { failure_tolerance: Some(Amount::Count(1)), ..Preferences::default() };
    let waves = vec![Wave { preferences: lenient, ..sized("canary", Amount::Count(1)) }];
    let (mut rollout, _) = listed(&start_of(&manifest(3, &[A], waves)).unwrap(), 10);
    for (position, is_exceeded) in [(0, false), (1, true)] {
        assert_eq!(rollout.start(10).into_iter().flatten().collect::<Vec<_>>(), [position]);
        rollout.record(position, &Verdict::Failed(Failure::Attempted));
        assert_eq!(rollout.has_exceeded_tolerance(), is_exceeded);
    }
}
