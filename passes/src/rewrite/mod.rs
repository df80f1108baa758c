//! The rules that give a program other forms, which may have cheaper plans.
//!
//! Identities between terms are run by egg, on regions of a block. A rule that must see all the uses of
//! a value, or a whole loop, edits the function instead. [`crate::search`] keeps what lowers the price.

mod contractions;
mod editor;
mod extract;
mod graph;
mod invariants;
mod linear;
mod long_fft;
mod positions;
mod region;
mod routed;
mod shifts;
mod splice;
mod stages;
mod top_k;
mod transforms;
mod unmerge;

pub use extract::Surroundings;
pub use region::choose_forms;
pub use routed::{Offers, Pin, Pins};
pub use transforms::{Orders, Variant, transform_orders};

use crate::{Options, simplify, walk};
use Action::{Edit, Enable, Place, Route, Terms};
use axloom_core::plan::{AppliedRule, Site};
use axloom_core::{BlockBounds, MeshAxes};
use axloom_ir::{Axis, Function, Library, Op};
use editor::Editor;
use graph::Identity;
use rustc_hash::FxHashMap;

pub struct Rewrite {
    pub name: &'static str,
    action: Action,
    /// What `explain` says of it.
    effect: &'static str,
}

#[derive(Clone, Copy)]
enum Action {
    /// An identity that may save work or traffic.
    Terms(Identity),
    /// One that only leads to others, so a region in which nothing else applies is left alone.
    Enable(Identity),
    Edit(fn(&mut Editor) -> Result<(), String>),
    /// An edit that is offered line by line, since it pays only for some sizes.
    Route(routed::Edit),
    /// It gives the placement search or the schedule more to choose from.
    Place,
}

const fn rule(name: &'static str, action: Action, effect: &'static str) -> Rewrite {
    Rewrite { name, action, effect }
}

pub const FFT_ORDER: &str = "fft-order";
pub const CONTRACTION_ORDER: &str = "contraction-order";
pub const PARTIAL_SUMS: &str = "partial-sums";
pub const CARRIED_SUMS: &str = "carried-sums";
pub const HALO_ONCE: &str = "halo-once";

#[rustfmt::skip]
pub const REWRITES: [Rewrite; 23] = [
    // Linear algebra.
    rule("fft-inverse", Terms(linear::cancel_inverse), "a transform and its inverse cancel"),
    rule("fft-slice", Terms(linear::commute_with_slices), "a slice or a padding moves past a transform along another axis"),
    rule("fft-sum", Terms(linear::commute_with_sums), "a sum along one axis comes before a transform along another"),
    rule("fft-add", Terms(linear::transform_sums_once), "terms are added first, and transformed once"),
    rule("fft-distribute", Enable(linear::transform_each_term), "each term of a sum is transformed by itself"),
    rule("fft-factor", Enable(linear::commute_with_factors), "a factor moves past a transform along an axis that it lacks"),
    rule("sparse-update", Terms(linear::scatter_in_place), "adding a scatter into zeros is a scatter into the other term"),
    rule("one-stencil", Edit(shifts::scale_after_shifting), "shifts of a value's multiples are shifts of that value, and share its halo"),
    rule("own-positions", Edit(positions::match_by_name), "an index that is its own position, or a shift of it, is no index"),
    // Decomposition.
    rule(FFT_ORDER, Enable(linear::swap_transforms), "1-D transforms take another order"),
    rule(CONTRACTION_ORDER, Enable(contractions::regroup), "a product of several tensors takes the order with least arithmetic"),
    rule("four-steps", Terms(long_fft::in_four_steps), "a long transform is two sets of short ones"),
    rule("real-as-complex", Terms(long_fft::as_complex), "a long real transform is a complex one"),
    rule("unmerge", Edit(unmerge::keep_axes_apart), "merged axes stay apart, where they lie"),
    rule("components", Edit(positions::index_each_component), "a table of shifts is a shift for each component"),
    rule("stages", Edit(stages::run_where_the_layers_lie), "each step runs only on the devices that hold its layer"),
    // Communication.
    rule(PARTIAL_SUMS, Place, "partial sums are added and scaled before they are reduced"),
    rule(CARRIED_SUMS, Place, "a loop carries partial sums, which are reduced once, after it"),
    rule("loop-invariants", Edit(invariants::hoist), "what a loop doesn't change is worked out before it"),
    rule(HALO_ONCE, Place, "a halo that a loop doesn't change is fetched before it"),
    rule("route-shifts", Route(routed::shift_blocks), "a window at a run-time position moves only the cells that it reads"),
    rule("route-sorts", Route(routed::sort_blocks), "each device sorts its block, and sends each element to the block in which it ends"),
    rule("route-indices", Route(routed::route_indices), "each index goes to the device that holds its element, with the work around it"),
];

/// The edits that are tried together before the identities, as the first may only make way for the second.
pub const EARLY_EDITS: [&[&str]; 3] =
    [&["components", "own-positions"], &["one-stencil"], &["loop-invariants"]];
/// Those after. A long transform ends in a merge, and each round undoes one merge of several.
pub const LATE_EDITS: [&[&str]; 2] = [&["unmerge"; 3], &["stages"]];

/// The axes of size 1 that stand for the stages of a loop, with the blocks that put each on its own devices.
pub type Stages = FxHashMap<Axis, (MeshAxes, BlockBounds)>;

/// A simplified function, and how it came from the one that was written.
#[derive(Clone, Default)]
pub struct Form {
    pub function: Function,
    pub stages: Stages,
    pub pins: Pins,
    pub applied: Vec<AppliedRule>,
}

pub fn applied(name: &str, site: &Site) -> AppliedRule {
    let effect = REWRITES.iter().find(|rule| rule.name == name).map_or("", |rule| rule.effect);
    AppliedRule { site: site.clone(), name: name.to_owned(), effect: effect.to_owned() }
}

impl Form {
    /// The form after some edits, unless none of them finds anything to do.
    pub fn edited(&self, names: &[&str], options: &Options) -> Result<Option<Form>, String> {
        let mut latest: Option<Form> = None;
        let rules = names.iter().flat_map(|&name| REWRITES.iter().find(|rule| rule.name == name));
        for rule in rules.filter(|rule| options.allows(rule.name)) {
            if let Edit(edit) = rule.action {
                let mut editor = Editor::new(latest.as_ref().unwrap_or(self), rule.name);
                edit(&mut editor)?;
                latest = editor.finish()?.or(latest);
            }
        }
        Ok(latest)
    }

    /// The form whose products take least arithmetic, if that is another.
    pub fn regrouped(&self, options: &Options) -> Result<Option<Form>, String> {
        let mut editor = Editor::new(self, CONTRACTION_ORDER);
        if options.allows(CONTRACTION_ORDER) {
            contractions::reorder(&mut editor)?;
        }
        editor.finish()
    }

    /// The form whose sorts are done as the target best does them, if that is another.
    pub fn with_target_sorts(&self, options: &Options) -> Result<Option<Form>, String> {
        let is_sort = |op: &Op| matches!(op, Op::Library(Library::Sort(_)));
        if !walk::nodes(&self.function).iter().any(|(node, _)| is_sort(&node.op)) {
            return Ok(None);
        }
        let mut editor = Editor::new(self, "");
        if options.target.sorts {
            top_k::select_largest(&mut editor)
        } else {
            routed::sort_in_kernels(&mut editor)
        }?;
        // It is no choice, so reports don't name it.
        Ok(editor.finish()?.map(|form| Form { applied: self.applied.clone(), ..form }))
    }

    pub fn written(function: &Function) -> Result<Form, String> {
        let function = simplify::simplify(function)?;
        function.verify()?;
        Ok(Form { function, ..Form::default() })
    }
}
