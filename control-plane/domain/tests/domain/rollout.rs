use proptest::prelude::*;
use stackfleet_domain::ids::Region;
use stackfleet_domain::instance::{Failure, Verdict};
use stackfleet_domain::operation::OperationStatus;
use stackfleet_domain::operation::OperationStatus::{Failed, Stopped, Succeeded};
use stackfleet_domain::rollout::{Halt, Need, Rollout};
use stackfleet_domain::set::Amount::{Count, Percentage};
use stackfleet_domain::set::{Amount, ConcurrencyMode, Preferences, RegionConcurrency};

const FAILED: Verdict = Verdict::Failed(Failure::Attempted);

/// A rollout over regions A, B, C… of these sizes, with its targets listed.
fn listed(preferences: Preferences, sizes: &[u32]) -> Rollout {
    let regions: Vec<Region> = ('A'..).take(sizes.len()).map(|name| name.to_string().parse().unwrap()).collect();
    let mut rollout = Rollout::new(preferences, &regions);
    for &size in sizes {
        rollout.add_targets(size, None);
    }
    rollout
}

fn preferences(tolerance: Option<Amount>, concurrent: Option<Amount>) -> Preferences {
    Preferences { failure_tolerance: tolerance, max_concurrent: concurrent, ..Preferences::default() }
}

fn counts(tolerance: u32, concurrent: u32) -> Preferences {
    preferences(Some(Count(tolerance)), Some(Count(concurrent)))
}

fn percentages(tolerance: u32, concurrent: u32) -> Preferences {
    preferences(Some(Percentage(tolerance)), Some(Percentage(concurrent)))
}

fn soft(preferences: Preferences) -> Preferences {
    Preferences { concurrency_mode: Some(ConcurrencyMode::Soft), ..preferences }
}

fn parallel() -> Preferences {
    Preferences { region_concurrency: Some(RegionConcurrency::Parallel), ..Preferences::default() }
}

/// Runs `accounts` in each of `regions` in waves: all that start together end together. `script`
/// names what does not simply succeed: `A2` fails, `~A2` is suspended, `all` fail, and `stop2`
/// stops the operation during the second wave.
///
/// Gives the waves, the totals (succeeded, failed, cancelled) and the final status.
fn run(accounts: u32, regions: usize, preferences: Preferences, script: &str) -> (String, [u32; 3], OperationStatus) {
    let says = |word: String| script.split(' ').any(|given| given == word);
    let name = |position: u32| format!("{}{}", char::from(b'A' + (position / accounts) as u8), position % accounts + 1);
    let mut rollout = listed(preferences, &vec![accounts; regions]);
    let mut waves = Vec::new();
    while rollout.need() == Need::FreeSlots {
        let started: Vec<_> = rollout.start(u32::MAX).into_iter().flatten().collect();
        let (skipped, worked): (Vec<_>, Vec<_>) =
            started.into_iter().partition(|&position| says(format!("~{}", name(position))));
        for position in skipped {
            rollout.record(position, &Verdict::Skipped);
        }
        waves.extend(
            (!worked.is_empty()).then(|| worked.iter().map(|&position| name(position).remove(0)).collect::<String>()),
        );
        if says(format!("stop{}", waves.len())) {
            rollout.halt(Halt::Stopped);
        }
        for position in worked {
            let fails = script == "all" || says(name(position));
            rollout.record(position, if fails { &FAILED } else { &Verdict::Succeeded });
        }
    }
    let totals = rollout.counts(rollout.lanes());
    (waves.join(" "), [totals.succeeded, totals.failed, totals.cancelled], rollout.ending().0)
}

/// Waves are written as the regions of the targets that start together: `AAA B` is three, then one.
macro_rules! examples {
    ($($name:ident: $accounts:literal x $regions:literal, $preferences:expr, $script:literal => $waves:literal, $totals:expr, $status:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(run($accounts, $regions, $preferences, $script), ($waves.to_owned(), $totals, $status));
        }
    )*};
}

examples! {
    by_default_one_account_at_a_time: 3 x 2, Preferences::default(), "" => "A A A B B B", [6, 0, 0], Succeeded;
    by_default_one_failure_cancels_the_rest: 3 x 2, Preferences::default(), "A2" => "A A", [1, 1, 4], Failed;
    concurrency_without_tolerance_stays_at_one: 4 x 1, preferences(None, Some(Count(10))), "" => "A A A A", [4, 0, 0], Succeeded;
    half_a_region_at_a_time: 10 x 2, percentages(100, 50), "" => "AAAAA AAAAA BBBBB BBBBB", [20, 0, 0], Succeeded;
    percentages_round_down: 10 x 1, percentages(25, 25), "" => "AA AA AA AA AA", [10, 0, 0], Succeeded;
    concurrency_never_rounds_to_zero: 3 x 1, percentages(10, 10), "" => "A A A", [3, 0, 0], Succeeded;
    tolerance_caps_full_concurrency: 20 x 1, percentages(10, 100), "" => "AAA AAA AAA AAA AAA AAA AA", [20, 0, 0], Succeeded;
    a_later_region_can_breach: 10 x 3, preferences(Some(Percentage(20)), None), "A4 B1 B2 B5"
        => "A A A A A A A A A A B B B B B", [11, 4, 15], Failed;
    each_region_gets_the_whole_tolerance: 10 x 2, counts(2, 3), "A1 A2 B1 B2"
        => "AAA A A A A A A A BBB B B B B B B B", [16, 4, 0], Succeeded;
    the_strict_window_shrinks_with_failures: 20 x 1, counts(5, 10), "A1 A7 A8 A12 A13 A14" => "AAAAAA AAAAA AAA", [8, 6, 6], Failed;
    strict_mode_fails_one_more_than_the_tolerance: 20 x 1, counts(5, 10), "all" => "AAAAAA", [0, 6, 14], Failed;
    soft_mode_can_fail_a_whole_window: 20 x 1, soft(counts(5, 10)), "all" => "AAAAAAAAAA", [0, 10, 10], Failed;
    the_soft_window_does_not_shrink: 30 x 1, soft(counts(5, 10)), "A1 A2 A3 A11 A12 A13 A14 A15"
        => "AAAAAAAAAA AAAAAAAAAA", [12, 8, 10], Failed;
    soft_mode_needs_no_tolerance: 10 x 1, soft(preferences(None, Some(Count(5)))), "" => "AAAAA AAAAA", [10, 0, 0], Succeeded;
    a_narrow_window_does_not_stall_within_tolerance: 10 x 1, counts(3, 2), "A1 A3 A5" => "AA AA AA A A A A", [7, 3, 0], Succeeded;
    tolerated_failures_succeed_even_if_all_fail: 1 x 3, preferences(Some(Count(1)), None), "all" => "A B C", [0, 3, 0], Succeeded;
    a_breach_by_the_last_account_fails: 2 x 1, Preferences::default(), "A2" => "A A", [1, 1, 0], Failed;
    parallel_regions_start_together: 1 x 3, parallel(), "A1" => "ABC", [2, 1, 0], Failed;
    a_breach_halts_every_parallel_region: 4 x 2, parallel(), "A2" => "AB AB", [3, 1, 4], Failed;
    a_stop_lets_work_in_flight_finish: 10 x 2, counts(2, 3), "stop2" => "AAA AAA", [6, 0, 14], Stopped;
    suspended_accounts_spend_no_tolerance: 5 x 1, Preferences::default(), "~A2 ~A3" => "A A A", [3, 0, 0], Succeeded;
}

#[test]
fn the_first_of_stop_and_breach_decides_the_status() {
    assert_eq!(run(3, 1, Preferences::default(), "stop1 A1").2, Stopped);
    let mut rollout = listed(soft(counts(0, 2)), &[3]);
    rollout.start(2);
    rollout.record(0, &FAILED);
    rollout.halt(Halt::Stopped);
    assert_eq!(rollout.ending(), (Failed, "the failure tolerance of 0 was exceeded in A".to_owned()));
}

#[test]
fn scarce_slots_are_shared_between_parallel_regions() {
    let mut rollout =
        listed(Preferences { region_concurrency: parallel().region_concurrency, ..counts(9, 9) }, &[9, 9, 9]);
    assert_eq!(rollout.start(4), [0..2, 9..10, 18..19]);
}

#[derive(Debug, Clone)]
enum Event {
    SlotsFree(u32),
    TaskEnds { which: usize, fails: bool },
    Stop,
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        40 => (1..12_u32).prop_map(Event::SlotsFree),
        80 => (0..100_usize, prop::bool::weighted(0.25)).prop_map(|(which, fails)| Event::TaskEnds { which, fails }),
        1 => Just(Event::Stop),
    ]
}

fn any_amount(least: u32) -> impl Strategy<Value = Amount> {
    prop_oneof![(least..8).prop_map(Count), (least..=100).prop_map(Percentage)]
}

proptest! {
    #![proptest_config(crate::seeded(2_000))]

    /// The limits are worked out and the tasks counted here, apart from the rollout's own figures.
    #[test]
    fn no_order_of_outcomes_exceeds_the_window_or_the_tolerance(
        sizes in prop::collection::vec(0..25_u32, 1..4),
        (tolerance, concurrent) in (any_amount(0), any_amount(1)),
        (is_soft, is_parallel) in any::<(bool, bool)>(),
        events in prop::collection::vec(any_event(), 0..200),
    ) {
        let of = |amount, size: u32| match amount { Count(count) => count, Percentage(percentage) => size * percentage / 100 };
        let region_of: Vec<usize> = sizes.iter().enumerate().flat_map(|(region, &size)| vec![region; size as usize]).collect();
        let mut rollout = listed(Preferences {
            concurrency_mode: is_soft.then_some(ConcurrencyMode::Soft),
            region_concurrency: is_parallel.then_some(RegionConcurrency::Parallel),
            ..preferences(Some(tolerance), Some(concurrent))
        }, &sizes);
        let mut flying: Vec<u32> = Vec::new();
        let mut seen = vec![false; region_of.len()];
        let mut failed = vec![0; sizes.len()];
        let mut expected = Succeeded;

        let finish = [Event::SlotsFree(1), Event::TaskEnds { which: 0, fails: false }].into_iter().cycle().take(region_of.len() * 2);
        for event in events.into_iter().chain(finish) {
            match event {
                Event::SlotsFree(slots) => {
                    let started: Vec<u32> = rollout.start(slots).into_iter().flatten().collect();
                    prop_assert!(started.len() <= slots as usize);
                    for position in started {
                        let region = region_of[position as usize];
                        prop_assert_eq!(expected, Succeeded, "started after a halt");
                        prop_assert!(!std::mem::replace(&mut seen[position as usize], true), "started twice");
                        flying.push(position);
                        let running = flying.iter().filter(|&&other| region_of[other as usize] == region).count() as u32;
                        prop_assert!(running <= of(concurrent, sizes[region]).max(1));
                        prop_assert!(is_soft || running + failed[region] <= of(tolerance, sizes[region]) + 1);
                        let is_in_order = running as usize == flying.len() && seen[..position as usize].iter().all(|seen| *seen);
                        prop_assert!(is_parallel || is_in_order);
                    }
                }
                Event::TaskEnds { which, fails } if !flying.is_empty() => {
                    let position = flying.swap_remove(which % flying.len());
                    let region = region_of[position as usize];
                    rollout.record(position, if fails { &FAILED } else { &Verdict::Succeeded });
                    failed[region] += u32::from(fails);
                    if expected == Succeeded && failed[region] > of(tolerance, sizes[region]) {
                        expected = Failed;
                    }
                }
                Event::Stop if expected == Succeeded => {
                    rollout.halt(Halt::Stopped);
                    expected = Stopped;
                }
                Event::Stop => rollout.halt(Halt::Stopped),
                Event::TaskEnds { .. } => {}
            }
        }

        while rollout.need() == Need::MarkCancelled {
            for position in rollout.mark_cancelled(7) {
                prop_assert!(!std::mem::replace(&mut seen[position as usize], true), "cancelled what had started");
            }
        }
        prop_assert_eq!(rollout.need(), Need::End);
        prop_assert!(seen.iter().all(|seen| *seen));
        prop_assert_eq!(rollout.ending().0, expected);
    }
}
