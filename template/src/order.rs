//! Dependency order.

use std::collections::BTreeSet;

/// Orders the nodes `0..needs.len()` so that each follows all that it needs, and otherwise keeps
/// its place. The error is one cycle, each node needing the next.
pub(crate) fn dependency_order(needs: &[BTreeSet<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let mut unmet: Vec<usize> = needs.iter().map(BTreeSet::len).collect();
    let mut needed_by = vec![Vec::new(); needs.len()];
    for (node, needs) in needs.iter().enumerate() {
        needs.iter().for_each(|&need| needed_by[need].push(node));
    }
    let mut ready: BTreeSet<usize> = (0..needs.len()).filter(|&node| unmet[node] == 0).collect();
    let mut order = Vec::with_capacity(needs.len());
    while let Some(node) = ready.pop_first() {
        order.push(node);
        for &next in &needed_by[node] {
            unmet[next] -= 1;
            if unmet[next] == 0 {
                ready.insert(next);
            }
        }
    }

    // Every stuck node needs another stuck node, so following them must come round.
    let is_stuck = |node: &usize| unmet[*node] > 0;
    let mut path = indexmap::IndexSet::new();
    let mut next = (0..needs.len()).find(is_stuck);
    while let Some(node) = next {
        if let (start, false) = path.insert_full(node) {
            return Err(path.into_iter().skip(start).collect());
        }
        next = needs[node].iter().copied().find(is_stuck);
    }
    Ok(order)
}
