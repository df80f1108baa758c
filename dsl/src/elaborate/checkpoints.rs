//! Which loops and calls are checkpointed: those that say so, and under a memory limit more.

use crate::Span;
use crate::syntax::ast::{FnDef, PRELUDE_FILE};
use axloom_ir::Checkpoint;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Checkpoints {
    loops: Checkpoint,
    /// Helpers are known by the spans of their names.
    helpers: BTreeSet<Span>,
    /// The calls that are open, and whether each is checkpointed.
    open: Vec<(Span, bool)>,
    calls: BTreeMap<Span, usize>,
    recursive: BTreeSet<Span>,
}

impl Checkpoints {
    pub fn of_loops(loops: Checkpoint) -> Checkpoints {
        Checkpoints { loops, ..Checkpoints::default() }
    }

    /// Adds the helpers that an earlier elaboration called several times. A recursion's calls hold each other, so it gains nothing.
    pub fn add_repeated(&mut self, survey: &Checkpoints) {
        let repeated = survey.calls.iter().filter(|(_, count)| **count > 1).map(|(span, _)| *span);
        self.helpers.extend(
            repeated.filter(|it| it.file != PRELUDE_FILE && !survey.recursive.contains(it)),
        );
    }

    /// Whichever stores less, of a loop's own and the one for all loops.
    pub fn for_loop(&self, own: Checkpoint) -> Checkpoint {
        match (own, self.loops) {
            (Checkpoint::Slots(own), Checkpoint::Slots(all)) => Checkpoint::Slots(own.min(all)),
            (Checkpoint::Slots(_), _) | (_, Checkpoint::None) => own,
            (_, all) => all,
        }
    }

    /// Says whether a call is checkpointed. [`Checkpoints::leave`] must follow its body.
    pub fn enter(&mut self, function: &FnDef) -> bool {
        let span = function.name.span;
        *self.calls.entry(span).or_default() += 1;
        self.recursive.extend(self.open.iter().map(|it| it.0).find(|open| *open == span));
        let is_added = self.helpers.contains(&span) && !self.open.iter().any(|it| it.1);
        self.open.push((span, function.attributes.checkpoint || is_added));
        function.attributes.checkpoint || is_added
    }

    pub fn leave(&mut self) {
        self.open.pop();
    }
}
