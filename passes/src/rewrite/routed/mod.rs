//! Exchanges that data steer: gathers, scatters, sorts and shifts along a split axis.
//!
//! Each becomes ordinary ops on an axis with one position for each device, around a ragged all-to-all. So
//! the planner places and fuses them as it does all else, and each device and transport needs only that one op.

mod cut;
mod devices;
mod elements;
mod indices;
mod radix;
mod regions;
mod rounds;
mod routing;
mod seeds;
mod shifts;
mod sorts;
mod survey;
mod work;

pub use indices::route_indices;
pub use radix::sort_in_kernels;
pub use shifts::shift_blocks;
pub use sorts::sort_blocks;

use super::editor::{Built, Editor};
use super::{Action, Form, REWRITES, Rewrite};
use crate::Options;
use axloom_core::ScatterOp;
use axloom_core::plan::Site;
use axloom_core::{Halo, MeshAxes};
use axloom_ir::Axis;
use axloom_ir::{Axes, Op};
use rustc_hash::FxHashMap;
use survey::Survey;

/// Each offer costs a plan, so a rule's further lines are offered all at once.
const MOST_OFFERS: usize = 4;

/// An axis that must lie on some mesh axes. If a table has it, each index into it is on the device that holds the
/// element, in its block or in this halo, or else is out of range.
#[derive(Clone, Debug)]
pub struct Pin {
    pub mesh: MeshAxes,
    pub halo: Option<Halo>,
}

pub type Pins = FxHashMap<Axis, Pin>;

pub type Edit = fn(&mut Editor, &Survey, &mut Lines) -> Built<()>;

/// The lines that a rule has been tried on, and those of the offer under way.
#[derive(Default)]
pub struct Lines {
    tried: Vec<Site>,
    taken: Vec<Site>,
    /// Whether the offer is of all that is left. Two lines may gain only together, if either would gather the table.
    is_last: bool,
}

impl Lines {
    /// Whether the offer has a line, which it takes if it has room.
    fn takes(&mut self, site: &Site) -> bool {
        let has_room = self.taken.is_empty() || self.tried.len() >= MOST_OFFERS;
        if (self.is_last || (has_room && !self.tried.contains(site))) && !self.taken.contains(site)
        {
            self.taken.push(site.clone());
        }
        self.taken.contains(site)
    }
}

/// Goes through the routed forms of a program, rule by rule and line by line.
pub struct Offers<'o> {
    options: &'o Options,
    rules: &'static [Rewrite],
    lines: Lines,
}

impl<'o> Offers<'o> {
    pub fn new(options: &'o Options) -> Offers<'o> {
        // A random plan takes every offer, and some must be left to reach the other strategies.
        let is_off = options.random_plan.is_some_and(|seed| seed % 2 == 0);
        Offers { options, rules: if is_off { &[] } else { &REWRITES }, lines: Lines::default() }
    }

    /// The next change to a form, which may be one that was offered before.
    pub fn next(&mut self, form: &Form) -> Built<Option<Form>> {
        while let [rule, later @ ..] = self.rules {
            let mut latest: Option<Form> = None;
            while let Action::Route(edit) = rule.action
                && self.options.allows(rule.name)
                && form.function.mesh.devices() > 1
            {
                let before = latest.as_ref().unwrap_or(form);
                let mut editor = Editor::new(before, rule.name);
                edit(&mut editor, &Survey::new(before, self.options), &mut self.lines)?;
                let Some(after) = editor.finish()? else { break };
                latest = Some(after);
            }
            let taken = std::mem::take(&mut self.lines.taken);
            if self.lines.is_last || (taken.is_empty() && self.lines.tried.len() < 2) {
                (self.rules, self.lines) = (later, Lines::default());
                latest.take_if(|_| taken.len() < 2);
            } else {
                self.lines.is_last = taken.is_empty();
                self.lines.tried.extend(taken);
            }
            if latest.is_some() {
                return Ok(latest);
            }
        }
        Ok(None)
    }
}

/// The indexed axes of a gather, a store or a sum. A scatter of extremes is never routed.
fn routable_axes(op: &Op) -> Option<&Axes> {
    match op {
        Op::Gather(axes) | Op::Scatter { axes, scatter_op: ScatterOp::Store | ScatterOp::Add } => {
            Some(axes)
        }
        _ => None,
    }
}
