//! `let` and assignments.

use super::Elaborator;
use super::value::Val;
use crate::diagnostic::{Diagnostic, Error, Result, bail, fault};
use crate::syntax::ast::{Expr, ExprKind, Name, Operator, Pattern, Type};
use std::collections::BTreeSet;

impl<'p> Elaborator<'p> {
    pub fn define(
        &mut self,
        pattern: &'p Pattern,
        ty: Option<&'p Type>,
        value: &'p Expr,
    ) -> Result<()> {
        let mut val = match (ty, &value.kind) {
            (Some(Type::Named(ty)), ExprKind::List(_)) => {
                self.cite(value.span);
                self.local_table(ty, value)?
            }
            _ => self.expr(value)?,
        };
        self.cite(value.span);
        if let Some(ty) = ty {
            self.check_type(ty, true)?;
            val = self.conform(&val, ty, false)?;
        }
        self.destructure(pattern, &val)
    }

    pub fn destructure(&mut self, pattern: &'p Pattern, val: &Val<'p>) -> Result<()> {
        match (pattern, val) {
            (Pattern::Variable { name, mutable }, _) => self.bind(name, val, *mutable),
            (Pattern::Tuple(patterns, _), Val::Tuple(parts)) if patterns.len() == parts.len() => {
                patterns
                    .iter()
                    .zip(parts)
                    .try_for_each(|(pattern, part)| self.destructure(pattern, part))
            }
            (Pattern::Tuple(patterns, span), _) => {
                bail!(*span => "expected a tuple of {}, found {}", patterns.len(), self.describe(val))
            }
        }
    }

    pub fn assign(
        &mut self,
        place: &'p Expr,
        operator: Option<Operator>,
        val: Val<'p>,
    ) -> Result<()> {
        match (&place.kind, &val) {
            (ExprKind::Tuple(places), Val::Tuple(parts))
                if places.len() == parts.len() && operator.is_none() =>
            {
                places
                    .iter()
                    .zip(parts)
                    .try_for_each(|(place, part)| self.assign(place, None, part.clone()))
            }
            (ExprKind::Index(table, subscripts), _) => {
                let old = self.expr(table)?;
                let new = self.store(&old, subscripts, operator, val)?;
                self.assign(table, None, new)
            }
            (ExprKind::Variable(_) | ExprKind::Field(..), _) => {
                let is_new = operator.is_none() && matches!(place.kind, ExprKind::Variable(_));
                let advise = |fault: Diagnostic| match is_new {
                    true => fault.help("a new variable starts with `let`"),
                    false => fault,
                };
                let old = self.expr(place).map_err(|error| error.map(advise))?;
                let root = self.mutable_root(place)?;
                let new = match operator {
                    Some(operator) => self.operate(operator, old, val)?,
                    None => self.successor(&old, &val)?,
                };
                let new = self.owned_by(root, &new)?;
                self.replace(place, new)
            }
            _ => bail!(place.span => "{} cannot be assigned to this", self.describe(&val)),
        }
    }

    fn mutable_root(&mut self, place: &'p Expr) -> Result<&'p Name> {
        let [root] = place.roots()[..] else {
            bail!(place.span => "only a variable, or a part of one, can be assigned")
        };
        if self.frame.variable(&root.text).is_some_and(|variable| variable.mutable) {
            return Ok(root);
        }
        if self.frame.variable(&root.text).is_some_and(|variable| variable.is_captured) {
            let fault =
                fault!(root.span => "a closure cannot assign `{root}`, which is from around it");
            return Err(fault.help("give the new value as a part of the closure's result").into());
        }
        let fault = fault!(root.span => "`{root}` cannot be assigned, since it is not `mut`");
        Err(fault.help(format!("declare it with `let mut {root} = …;`")).into())
    }

    /// What takes the place of `old`. A static gets the type of the tensor that it replaces.
    fn successor(&mut self, old: &Val<'p>, new: &Val<'p>) -> Result<Val<'p>> {
        if !old.is_built_like(new) {
            bail!("expected {}, found {}", self.describe(old), self.describe(new));
        }
        let mut leaves = new.leaves();
        for (leaf, old) in leaves.iter_mut().zip(old.leaves()) {
            let (Val::Static(_), Val::Tensor(old)) = (&leaf, old) else { continue };
            let scalar = self.tensor_of(leaf, Some(self.build.dtype(old)))?;
            *leaf = Val::Tensor(self.build.broadcast(scalar, &self.visible(old))?);
        }
        old.with_leaves(leaves)
    }

    fn replace(&mut self, place: &'p Expr, new: Val<'p>) -> Result<()> {
        match &place.kind {
            ExprKind::Variable(name) => self.set(&name.text, new),
            ExprKind::Field(base, field) => {
                let mut whole = self.expr(base)?;
                *self.field_of(&mut whole, field)? = new;
                return self.replace(base, whole);
            }
            _ => return self.assign(place, None, new),
        }
        Ok(())
    }

    fn set(&mut self, name: &str, val: Val<'p>) {
        if let Some(variable) = self.frame.variable(name) {
            variable.val = Some(val);
        }
    }

    /// Those of these names that are `mut` variables here.
    pub fn mutables(&mut self, names: &'p BTreeSet<String>) -> Vec<&'p str> {
        let is_mutable = |name: &&str| {
            self.frame.variable(name).is_some_and(|found| found.mutable && found.val.is_some())
        };
        names.iter().map(String::as_str).filter(is_mutable).collect()
    }

    /// The values of some variables, as a tuple.
    pub fn snapshot(&mut self, names: &[&str]) -> Result<Val<'p>> {
        let vals = names.iter().map(|name| self.frame.variable(name)?.val.clone());
        vals.collect::<Option<_>>().map(Val::Tuple).ok_or_else(Error::default)
    }

    pub fn restore(&mut self, names: &[&str], snapshot: &Val<'p>) {
        names
            .iter()
            .zip(snapshot.parts().into_iter().flatten())
            .for_each(|(name, val)| self.set(name, val.clone()));
    }
}
