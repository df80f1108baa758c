//! Under a memory limit, adds checkpoints to a program's gradients before it refuses.

use axloom_core::plan::AppliedRule;
use axloom_dsl::{Instance, Recomputation};
use axloom_ir::{Block, Function, list};
use axloom_passes::{Options, Planned, is_over_the_limit};
use std::collections::BTreeSet;

pub fn until_it_fits(
    instance: &Instance,
    options: &Options,
    mut refusal: String,
) -> Result<Planned, String> {
    let (mut last, mut tried) = (instance.function.clone(), None);
    for recomputation in Recomputation::ALL {
        let Some(function) = instance.recomputing(recomputation).filter(|it| *it != last) else {
            continue;
        };
        match axloom_passes::plan(&function, options) {
            Err(why) if is_over_the_limit(&why) => {
                (last, tried, refusal) = (function, Some(recomputation), why)
            }
            planned => {
                let (mut planned, site) = (planned?, function.results[0].site.clone());
                let effect = format!("fits the memory limit as if it had {recomputation}");
                planned.plan.rules.push(AppliedRule { name: "recompute".to_owned(), site, effect });
                return Ok(planned);
            }
        }
    }
    if let Some(recomputation) = tried {
        refusal += &format!("\nThat is already with {recomputation}.");
    }
    let mut loops = BTreeSet::new();
    find_stacks(&last, &last.body, &mut loops);
    if !loops.is_empty() {
        refusal += &format!(
            "\n`#[checkpoint(slots = 1)]` would store less of a loop with static bounds at {}.",
            list(loops)
        );
    }
    Err(refusal
        + "\nIf a gradient reads those values, a `#[checkpoint]` helper that computes them would not keep them.")
}

/// Adds the lines of the loops whose gradients keep several copies of what they carry.
fn find_stacks(function: &Function, block: &Block, loops: &mut BTreeSet<String>) {
    for node in &block.nodes {
        let axes = node.outputs.iter().flat_map(|&output| function.ty(output).shape.axes());
        let is_stack = |(axis, size): &(axloom_ir::Axis, u64)| axis.is_of_copies() && *size > 1;
        if !node.blocks.is_empty() && axes.into_iter().any(is_stack) {
            loops.insert(node.site.to_string());
        }
        node.blocks.iter().for_each(|inner| find_stacks(function, inner, loops));
    }
}
