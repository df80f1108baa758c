//! Functions, loops and branches.

use super::{Builder, Elem, Op, Ty, Value};

fn types(values: &[Value<'_>]) -> Vec<Ty> {
    values.iter().map(|value| value.ty).collect()
}

impl Builder {
    /// Defines a function of two pointers.
    pub fn function<'b>(&'b self, name: &str, body: impl FnOnce(Value<'b>, Value<'b>)) {
        let region = self.region(&[Elem::Pointer.times(1); 2], false, |arguments| {
            body(arguments[0], arguments[1]);
            self.effect(&Op::new("func.return", &[]), &[]);
        });
        let op = Op::new("func.func", &[])
            .with("sym_name", format!("{name:?}"))
            .with("function_type", "(!llvm.ptr, !llvm.ptr) -> ()");
        self.append(&op, &[], vec![region]);
    }

    /// Ends a block with these values, broadcast to the types that its owner gives.
    fn end_block<'b>(&'b self, values: &[Value<'b>], types: &[Ty]) {
        let values: Vec<_> = values.iter().zip(types).map(|(v, ty)| v.splat(ty.lanes)).collect();
        self.effect(&Op::new("scf.yield", &[]), &values);
    }

    /// A loop over `from..to` that carries values. Whatever doesn't depend on the loop is hoisted
    /// out of it, loads included, so it must be safe even if there are no iterations.
    pub fn fold<'b>(
        &'b self,
        (from, to, step): (Value<'b>, Value<'b>, usize),
        initial: &[Value<'b>],
        body: impl FnOnce(Value<'b>, Vec<Value<'b>>) -> Vec<Value<'b>>,
    ) -> Vec<Value<'b>> {
        match from.as_int().zip(to.as_int()).map(|(from, to)| to - from) {
            Some(..=0) => return initial.to_vec(),
            Some(length) if length <= step as i64 => return body(from, initial.to_vec()),
            _ => {}
        }
        let carried = types(initial);
        let region = self.region(&[&[from.ty], &carried[..]].concat(), false, |mut arguments| {
            let index = arguments.remove(0);
            self.end_block(&body(index, arguments), &carried);
        });
        let operands = [&[from, to, from.lit(step as i64)], initial].concat();
        self.append(&Op::new("scf.for", &carried), &operands, vec![region])
    }

    /// A loop that carries values for as long as `holds` of them. As in [`Builder::fold`], what doesn't
    /// depend on them is hoisted.
    pub fn fold_while<'b>(
        &'b self,
        initial: &[Value<'b>],
        holds: impl FnOnce(&[Value<'b>]) -> Value<'b>,
        body: impl FnOnce(Vec<Value<'b>>) -> Vec<Value<'b>>,
    ) -> Vec<Value<'b>> {
        let carried = types(initial);
        let test = self.region(&carried, false, |values| {
            self.effect(&Op::new("scf.condition", &[]), &[&[holds(&values)], &values[..]].concat());
        });
        let step = self.region(&carried, false, |values| self.end_block(&body(values), &carried));
        self.append(&Op::new("scf.while", &carried), initial, vec![test, step])
    }

    /// A loop over `0..to` that carries nothing.
    pub fn repeat<'b>(&'b self, to: Value<'b>, step: usize, body: impl FnOnce(Value<'b>)) {
        self.fold((to.lit(0), to, step), &[], |index, nothing| {
            body(index);
            nothing
        });
    }

    /// What `then` gives if the scalar `condition` holds, and else `otherwise`.
    pub fn update_if<'b>(
        &'b self,
        condition: Value<'b>,
        otherwise: &[Value<'b>],
        then: impl FnOnce() -> Vec<Value<'b>>,
    ) -> Vec<Value<'b>> {
        if let Some(known) = condition.as_int() {
            return if known != 0 { then() } else { otherwise.to_vec() };
        }
        let results = types(otherwise);
        let taken = self.region(&[], true, |_| self.end_block(&then(), &results));
        let skipped = self.region(&[], true, |_| self.end_block(otherwise, &results));
        self.append(&Op::new("scf.if", &results), &[condition], vec![taken, skipped])
    }

    pub fn when<'b>(&'b self, condition: Value<'b>, then: impl FnOnce()) {
        self.update_if(condition, &[], || {
            then();
            Vec::new()
        });
    }
}

impl<'b> Value<'b> {
    /// Whether any lane holds, which is expected to be rare.
    pub fn rarely_any(self) -> Value<'b> {
        let any = self.any();
        if any.known.is_some() {
            return any;
        }
        self.builder.pure(Op::new("llvm.intr.expect", &[any.ty]), &[any, any.lit(0)])
    }

    /// Replaces the lanes where `rare` holds by those of `slow`, which runs only if there are any.
    /// `slow` may use nothing that is defined later than both `self` and `rare`.
    pub fn patch(self, rare: Value<'b>, slow: impl FnOnce() -> Value<'b>) -> Value<'b> {
        let (b, fast) = (self.builder, self.splat(rare.ty.lanes));
        b.once(Op::new("patch", &[fast.ty]), &[fast, rare], |_| {
            b.update_if(rare.rarely_any(), &[fast], || vec![rare.select(slow(), fast)])
        })[0]
    }
}
