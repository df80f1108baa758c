//! `if`: picked at compile time, a branch at run time, or a selection for each mapped index.

use super::Elaborator;
use super::value::Val;
use crate::diagnostic::{Result, bail, fault};
use crate::statics::Static;
use crate::syntax::ast::{Block, Expr, If};
use crate::{Span, limits};
use axloom_core::{DType, Elementwise};
use axloom_ir::{self as ir, Op, Value};

impl<'p> Elaborator<'p> {
    pub fn branch(&mut self, branch: &'p If) -> Result<Val<'p>> {
        match self.condition(&branch.condition)? {
            Val::Static(Static::Bool(holds)) if self.sized() => self.pick(branch, holds),
            condition => self.both_sides(branch, condition.tensor()),
        }
    }

    /// A static or scalar `bool`.
    pub fn condition(&mut self, expr: &'p Expr) -> Result<Val<'p>> {
        let val = self.expr(expr)?;
        let fault =
            |found| fault!(expr.span => "a condition must be a `bool` scalar, but is {found}");
        if self.leaf_dtype(&val) != Some(DType::Bool) {
            return Err(fault(self.describe(&val)).into());
        }
        if val.tensor().is_some_and(|value| self.visible(value).rank() > 0) {
            let help =
                "reduce it with `any` or `all`, or choose for each element with `select(c, a, b)`";
            return Err(fault(self.describe(&val)).help(help).into());
        }
        Ok(val)
    }

    /// Runs the one side that a static condition picks.
    fn pick(&mut self, branch: &'p If, holds: bool) -> Result<Val<'p>> {
        let taken = self.block(&branch.sides[usize::from(!holds)])?;
        if !taken.leaves().iter().any(|leaf| matches!(leaf, Val::Static(_))) {
            return Ok(taken);
        }
        // A static takes the type of the other side, as it did when the program was checked.
        let Some(other) = self.dry_run(branch, &branch.sides[usize::from(holds)]) else {
            return Ok(taken);
        };
        let mut leaves = taken.leaves();
        for (leaf, other) in leaves.iter_mut().zip(other.leaves()) {
            *leaf = match (&*leaf, other) {
                (Val::Static(value), Val::Static(other)) => {
                    Val::Static(value.widened(other.kind()).unwrap_or(*value))
                }
                (Val::Function(_), _) => continue,
                (_, other) => Val::Tensor(self.tensor_of(leaf, self.leaf_dtype(&other))?),
            };
        }
        taken.with_leaves(leaves)
    }

    /// The type that a side would have. It leaves no node behind.
    fn dry_run(&mut self, branch: &'p If, side: &'p Block) -> Option<Val<'p>> {
        let names = self.mutables(&branch.assigned);
        let before = self.snapshot(&names).ok()?;
        let (open, mask) = (self.build.open.len(), self.build.mask);
        self.build.sizeless = true;
        self.build.enter(ir::Block::default());
        let val = self.block(side);
        self.build.open.truncate(open);
        (self.build.sizeless, self.build.mask) = (false, mask);
        self.restore(&names, &before);
        self.unchecked.clear();
        val.ok()
    }

    pub fn check_control_depth(&self) -> Result<()> {
        if self.build.open.len() - self.open_calls > limits::CONTROL_DEPTH {
            bail!(
                "loops and run-time branches are nested deeper than the limit of {}",
                limits::CONTROL_DEPTH
            );
        }
        Ok(())
    }

    /// Runs something that counts only at the mapped indices where `holds`.
    pub fn masked<T>(
        &mut self,
        holds: Value,
        run: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.build.mask;
        self.build.mask = Some(
            outer.map_or(Ok(holds), |outer| self.build.binary(Elementwise::And, outer, holds))?,
        );
        let result = run(self);
        self.build.mask = outer;
        result
    }

    /// `condition` is `None` for a static one that is not known yet.
    fn both_sides(&mut self, branch: &'p If, condition: Option<Value>) -> Result<Val<'p>> {
        let names = self.mutables(&branch.assigned);
        let before = self.snapshot(&names)?;
        let mapped = condition.filter(|&condition| self.mapped(condition).rank() > 0);
        let mut blocks = Vec::new();
        let mut run_side = |this: &mut Self, position: usize| -> Result<Val<'p>> {
            let side = &branch.sides[position];
            let val = match mapped {
                Some(condition) => {
                    let holds = if position == 0 {
                        condition
                    } else {
                        this.build.unary(Elementwise::Not, condition)?
                    };
                    this.masked(holds, |this| this.block(side))?
                }
                None if !this.sized() => this.block(side)?,
                None => {
                    this.check_control_depth()?;
                    this.build.enter(ir::Block::default());
                    let val = this.block(side)?;
                    blocks.push(this.build.close(Vec::new()));
                    val
                }
            };
            let state = Val::Tuple(vec![val, this.snapshot(&names)?]);
            this.restore(&names, &before);
            Ok(state)
        };
        let (yes, no) = if condition.is_some() {
            (run_side(self, 0)?, run_side(self, 1)?)
        } else {
            // A generic helper's recursion takes its type from the side that ends it.
            match [
                self.unless_recursive(|it| run_side(it, 0))?,
                self.unless_recursive(|it| run_side(it, 1))?,
            ] {
                [Some(yes), Some(no)] => (yes, no),
                [Some(only), None] | [None, Some(only)] => (only.clone(), only),
                [None, None] => return Err(self.cut_short()),
            }
        };
        let span = branch.sides[1].tail.as_ref().map_or(branch.sides[1].span, |tail| tail.span);
        let pairs = self.paired(&yes, &no, &names, condition.is_some(), span)?;
        let mut leaves: Vec<Val> = pairs.iter().map(|[leaf, _]| leaf.clone()).collect();
        if let Some(condition) = condition.filter(|_| self.sized()) {
            let pairs: Vec<[Value; 2]> =
                pairs.iter().filter_map(|[a, b]| Some([a.tensor()?, b.tensor()?])).collect();
            leaves = self.join(condition, blocks, &pairs)?.into_iter().map(Val::Tensor).collect();
        }
        let joined = yes.with_leaves(leaves)?;
        let parts = joined.parts().unwrap_or_default();
        self.restore(&names, &parts[1]);
        Ok(parts[0].clone())
    }

    /// The leaves of the two sides' values and variables, in types that agree.
    fn paired(
        &mut self,
        yes: &Val<'p>,
        no: &Val<'p>,
        names: &[&str],
        at_run_time: bool,
        span: Span,
    ) -> Result<Vec<[Val<'p>; 2]>> {
        let items = |state: &Val<'p>| {
            let parts = state.parts().unwrap_or_default();
            [&parts[..1], parts[1].parts().unwrap_or_default()].concat()
        };
        let mut pairs = Vec::new();
        for (position, (yes, no)) in items(yes).iter().zip(&items(no)).enumerate() {
            let subject = position
                .checked_sub(1)
                .map_or("give".to_owned(), |position| format!("leave `{}` as", names[position]));
            let clash = |this: &Self, a: &Val, b: &Val| {
                let (a, b) = (this.describe(a), this.describe(b));
                fault!(span => "the sides of this `if` must agree, but {subject} {a} and {b}")
                    .into()
            };
            if !yes.is_built_like(no) {
                return Err(clash(self, yes, no));
            }
            if yes.has_function() && at_run_time {
                let fault = fault!(span => "a run-time `if` cannot {subject} a function, as calls are inlined");
                return Err(fault.help("call the function inside each side").into());
            }
            for (a, b) in yes.leaves().into_iter().zip(no.leaves()) {
                let pair = self.agreeing([a.clone(), b.clone()], at_run_time)?;
                pairs.push(pair.ok_or_else(|| clash(self, &a, &b))?);
            }
        }
        Ok(pairs)
    }

    fn agreeing(&mut self, pair: [Val<'p>; 2], at_run_time: bool) -> Result<Option<[Val<'p>; 2]>> {
        let dtype = match &pair {
            [Val::Function(_), _] => return Ok(Some(pair)),
            [Val::Static(a), Val::Static(b)] => match a.kind().join(b.kind()) {
                Some(kind) if at_run_time => Some(kind.dtype()),
                kind => return Ok(kind.map(|kind| [Static::Unknown(kind); 2].map(Val::Static))),
            },
            _ => pair.iter().find_map(Val::tensor).map(|value| self.build.dtype(value)),
        };
        let [a, b] = [self.tensor_of(&pair[0], dtype)?, self.tensor_of(&pair[1], dtype)?];
        Ok(self.look_alike(a, b).then(|| [a, b].map(Val::Tensor)))
    }

    /// Whether the current function sees the same type in both.
    pub fn look_alike(&self, a: Value, b: Value) -> bool {
        self.build.dtype(a) == self.build.dtype(b) && self.visible(a) == self.visible(b)
    }

    /// The value of the side that is taken, for each pair. Without blocks, both sides have run.
    fn join(
        &mut self,
        condition: Value,
        blocks: Vec<ir::Block>,
        pairs: &[[Value; 2]],
    ) -> Result<Vec<Value>> {
        if blocks.is_empty() {
            return pairs
                .iter()
                .map(|&[a, b]| if a == b { Ok(a) } else { self.build.select(condition, a, b) })
                .collect();
        }
        let mut sides = Vec::new();
        for (side, block) in blocks.into_iter().enumerate() {
            self.build.enter(block);
            let results = pairs
                .iter()
                .map(|pair| self.build.broadcast(pair[side], &self.build.shape(pair[1 - side])));
            let results = results.collect::<Result<_>>()?;
            sides.push(self.build.close(results));
        }
        self.build.control(Op::Branch, &[condition], sides)
    }
}
