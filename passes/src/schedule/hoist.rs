//! Fetches before a loop the halos that it doesn't change.

use super::{changed_by, each_list};
use crate::rewrite::{HALO_ONCE, applied};
use axloom_core::plan::{Pattern, Plan, Step, TripCount};

/// Inner loops come first, so a halo leaves every loop that it can.
pub fn fetch_before_loops(plan: &mut Plan) {
    let (mut steps, exchanges) = (std::mem::take(&mut plan.steps), &plan.exchanges);
    each_list(&mut steps, &mut |list| {
        for mut step in std::mem::take(list) {
            let mut hoisted = Vec::new();
            if let Step::Loop { trip_count: TripCount::While(_) | TripCount::Fixed(2..), .. } = step
            {
                let changed = changed_by(&step);
                for body in step.bodies_mut() {
                    body.retain(|inner| match *inner {
                        Step::Fetch(id) => {
                            let stays = exchanges[id].pattern != Pattern::Halo
                                || changed.contains(&exchanges[id].buffer);
                            hoisted.extend((!stays).then_some(id));
                            stays
                        }
                        Step::Release(id) => !hoisted.contains(&id),
                        _ => true,
                    });
                }
            }
            plan.rules.extend(hoisted.iter().map(|&id| applied(HALO_ONCE, &exchanges[id].site)));
            list.extend(hoisted.iter().copied().map(Step::Fetch));
            list.push(step);
            list.extend(hoisted.into_iter().map(Step::Release));
        }
    });
    plan.steps = steps;
}
