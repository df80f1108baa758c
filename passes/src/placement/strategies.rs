//! Turns a rule into the ways in which its op can run, each with its layouts and its price.

use super::assignments::{Assignment, assignments, real_axes};
use super::layouts::{LayoutId, Layouts};
use super::rule::{CostClass, Kind, Operand, Rule, Use};
use super::survey::WHOLE_SHARE;
use crate::{cost, window};
use axloom_core::{AxisSharding, DType, Halo, Layout, MeshAxes, Partial, ReduceOp};
use smallvec::SmallVec;

#[derive(Clone, Debug, PartialEq)]
pub struct Strategy {
    pub domain: SmallVec<[AxisSharding; 4]>,
    pub inputs: SmallVec<[LayoutId; 3]>,
    pub output: LayoutId,
    pub seconds: f64,
}

/// Which sides of an op keep the edges that they inherit.
#[derive(Clone, Copy)]
struct Inherit {
    reads: bool,
    factors: bool,
}

pub fn strategies(rule: &Rule, layouts: &mut Layouts) -> Vec<Strategy> {
    let reads_bounds = |used: &Use| matches!(used, Use::Read { inherited: Some(_), .. });
    let reads = rule.inputs.iter().flat_map(|input| &input.uses).any(reads_bounds);
    let factors = rule.factors.iter().any(|factor| factor.inherited.is_some());
    let mut choices = vec![Inherit { reads: false, factors: false }];
    choices.extend(factors.then_some(Inherit { reads, factors }));
    choices.extend(reads.then_some(Inherit { reads, factors: false }));

    let mut found: Vec<Strategy> = Vec::new();
    for assignment in assignments(rule, &layouts.mesh) {
        let first = found.len();
        let is_idle = |axis: &u8| rule.linear && !assignment.iter().any(|axes| axes.contains(axis));
        let idle: MeshAxes = real_axes(&layouts.mesh).filter(is_idle).collect();
        for &inherit in &choices {
            let draft = Candidate::new(rule, &assignment, inherit, layouts);
            for subset in 0..1u32 << idle.len() {
                let chosen = (0..idle.len()).filter(|bit| subset >> bit & 1 == 1).map(|b| idle[b]);
                let strategy = draft.finish(chosen.collect(), layouts);
                found.extend(strategy.filter(|strategy| !found[first..].contains(strategy)));
            }
        }
    }
    let sums: Vec<_> =
        found.iter().filter_map(|strategy| as_sum(rule, strategy, layouts)).collect();
    found.extend(sums);
    found
}

/// A gather's parts also add up, but for the sign of a zero, which a sum after it would lose anyway.
fn as_sum(rule: &Rule, strategy: &Strategy, layouts: &mut Layouts) -> Option<Strategy> {
    let mut layout = layouts.get(strategy.output).clone();
    let is_gather =
        rule.factors[rule.domain..].iter().any(|f| f.kind == Kind::Reduced(ReduceOp::Or));
    layout.partial.as_mut().filter(|_| is_gather && rule.output.dtype != DType::Bool)?.reduce_op =
        ReduceOp::Sum;
    let seconds = 1.01 * strategy.seconds + layouts.target.launch_seconds;
    Some(Strategy { output: layouts.intern(layout), seconds, ..strategy.clone() })
}

/// A rule with its factors cut.
struct Candidate<'r> {
    rule: &'r Rule,
    shardings: Vec<AxisSharding>,
    inherit: Inherit,
}

impl<'r> Candidate<'r> {
    fn new(
        rule: &'r Rule,
        at: &Assignment,
        inherit: Inherit,
        layouts: &mut Layouts,
    ) -> Candidate<'r> {
        let shardings = rule.factors.iter().zip(at).map(|(factor, mesh)| {
            let bounds = factor.stage.or(factor.inherited.filter(|_| inherit.factors));
            let halo = factor.halo.filter(|halo| !mesh.is_empty() && (halo.lo, halo.hi) != (0, 0));
            layouts
                .canonical(AxisSharding { size: factor.size, mesh: mesh.clone(), bounds, halo })
                .0
        });
        Candidate { rule, shardings: shardings.collect(), inherit }
    }

    /// The strategy that takes its inputs partial along `passed`, if these cuts are possible.
    fn finish(&self, passed: MeshAxes, layouts: &mut Layouts) -> Option<Strategy> {
        let sum = |mesh: &MeshAxes| Partial { reduce_op: ReduceOp::Sum, mesh: mesh.clone() };
        let mut output = self.layout(&self.rule.output, layouts)?;
        let mut parts = sum(&passed);
        for (factor, sharding) in self.rule.factors.iter().zip(&self.shardings) {
            let survives =
                |axis: &u8| output.shardings.iter().any(|sharding| sharding.mesh.contains(axis));
            if let Some(reduce_op) = factor.kind.reduction() {
                parts.reduce_op = reduce_op;
                parts.mesh.extend(sharding.mesh.iter().copied().filter(|axis| !survives(axis)));
            }
        }
        parts.mesh.sort();
        let has_halo = output.shardings.iter().any(|sharding| sharding.halo.is_some());
        output.partial = (has_halo || !parts.mesh.is_empty()).then_some(parts);
        let output = layouts.intern(output);

        let mut inputs = SmallVec::new();
        for operand in &self.rule.inputs {
            let partial = (operand.is_term && !passed.is_empty()).then(|| sum(&passed));
            inputs.push(layouts.intern(Layout { partial, ..self.layout(operand, layouts)? }));
        }
        if self.rule.scatters {
            inputs[0] = output;
        }
        let share = f64::from(self.rule.halo_share) / f64::from(WHOLE_SHARE);
        let traffic = share * self.window_traffic(&inputs, output, layouts)
            + self.scan_traffic(output, layouts);
        // Among equals, reduce before scaling.
        let is_scaled = !passed.is_empty() && self.rule.inputs.iter().any(|input| !input.is_term);
        let seconds =
            self.compute(&inputs, output, layouts) * if is_scaled { 1.01 } else { 1.0 } + traffic;
        let domain = self.shardings[..self.rule.domain].into();
        Some(Strategy { domain, inputs, output, seconds })
    }

    fn layout(&self, operand: &Operand, layouts: &Layouts) -> Option<Layout> {
        let shardings =
            operand.uses.iter().map(|used| self.sharding(used, layouts)).collect::<Option<_>>()?;
        Some(Layout { shardings, partial: None })
    }

    fn sharding(&self, used: &Use, layouts: &Layouts) -> Option<AxisSharding> {
        match *used {
            Use::Factor(factor) => Some(self.shardings[factor].clone()),
            Use::Joined { outer, inner } => {
                let (outer, inner) = (&self.shardings[outer], &self.shardings[inner]);
                if inner.is_whole() {
                    return outer.scaled(inner.size);
                }
                // With one outer position on each device, the inner blocks are contiguous too.
                let is_per_device = outer.size == layouts.mesh.extent(&outer.mesh) as u64;
                let mesh = outer.mesh.iter().chain(&inner.mesh).copied().collect();
                (is_per_device && outer.bounds.is_none() && inner.bounds.is_none())
                    .then(|| AxisSharding::over(outer.size * inner.size, mesh))
            }
            Use::Read { factor, size, inherited, .. } => {
                let bounds = inherited.filter(|_| self.inherit.reads);
                Some(AxisSharding {
                    bounds,
                    ..AxisSharding::over(size, self.shardings[factor].mesh.clone())
                })
            }
            Use::Table { own, near: Some((factor, _)) }
                if self.rule.factors[factor].halo.is_some()
                    && !self.shardings[factor].is_whole() =>
            {
                self.shardings[own]
                    .is_whole()
                    .then(|| AxisSharding { halo: None, ..self.shardings[factor].clone() })
            }
            Use::Table { own, near: Some((factor, near)) }
                if !self.shardings[factor].is_whole()
                    && let Some((sharding, halo)) =
                        near.table(&self.shardings[factor], &layouts.mesh) =>
            {
                // A table that is written must hold its own block, to start from.
                let widened = Halo { lo: halo.lo.min(0), hi: halo.hi.max(0), ..halo };
                let halo = if self.rule.scatters { widened } else { halo };
                let halo = (widened.lo != 0 || widened.hi != 0).then_some(halo);
                self.shardings[own].is_whole().then_some(AxisSharding { halo, ..sharding })
            }
            Use::Table { own, .. } => Some(self.shardings[own].clone()),
        }
    }

    fn compute(&self, inputs: &[LayoutId], output: LayoutId, layouts: &mut Layouts) -> f64 {
        let domain = &self.shardings[..self.rule.domain];
        let points: f64 = domain
            .iter()
            .map(|sharding| layouts.canonical(sharding.clone()).1.longest as f64)
            .product();
        let operands = inputs.iter().zip(&self.rule.inputs).chain([(&output, &self.rule.output)]);
        let bytes =
            operands.map(|(&id, operand)| layouts.elements(id) * operand.dtype.bytes() as f64);
        let pass = bytes.sum::<f64>() * layouts.target.byte_seconds;
        let seconds = match self.rule.cost_class {
            CostClass::Nothing => 0.0,
            // About one op in four of a fused chain touches memory.
            CostClass::Pointwise(work) => {
                let touched = self.rule.output.dtype.bytes() as f64 / 4.0;
                points
                    * (f64::from(work) * layouts.target.operation_seconds
                        + touched * layouts.target.byte_seconds)
            }
            CostClass::Pass(work) => points * layouts.target.seconds(work) + pass,
        };
        // Among equals, leave short axes whole to be unrolled, and keep to the block rule.
        let is_awkward = |sharding: &&AxisSharding| {
            let is_short = !sharding.is_whole() && sharding.size <= cost::SHORT_AXIS;
            is_short || sharding.bounds.is_some() || !sharding.mesh.is_sorted()
        };
        seconds * (1.0 + 0.01 * self.shardings.iter().filter(is_awkward).count() as f64)
    }

    fn window_traffic(&self, inputs: &[LayoutId], output: LayoutId, layouts: &mut Layouts) -> f64 {
        let uses = &self.rule.inputs[0].uses;
        if !uses.iter().any(|used| matches!(used, Use::Read { .. })) {
            return 0.0;
        }
        let samples = layouts.sample_count();
        let (mut present, mut own) = (vec![1.0; samples], vec![1.0; samples]);
        let mut crossed = MeshAxes::new();
        for (position, used) in uses.iter().enumerate() {
            let source = layouts.spans(inputs[0])[position].clone();
            let result = match used {
                Use::Read { factor, .. } => layouts.canonical(self.shardings[*factor].clone()).1,
                _ => source.clone(),
            };
            let mut reaches = false;
            for sample in 0..samples {
                let block = source.blocks[sample].clone();
                let (all, here) = match used {
                    Use::Read { read, size, .. } => {
                        let elements = read.size.map_or(0..1, |_| result.blocks[sample].clone());
                        let from =
                            |source| window::elements_from(read, elements.clone(), source, *size);
                        (from(0..*size), from(block))
                    }
                    _ => (block.end - block.start, block.end - block.start),
                };
                reaches |= here < all;
                present[sample] *= all as f64;
                own[sample] *= here as f64;
            }
            if reaches {
                crossed.extend_from_slice(&layouts.get(inputs[0]).shardings[position].mesh);
            }
        }
        let elements = present.iter().zip(&own).map(|(all, here)| all - here).fold(0.0, f64::max);
        let elements = elements.min(layouts.elements(output));
        layouts.transfer(&crossed, elements * self.rule.output.dtype.bytes() as f64)
    }

    fn scan_traffic(&self, output: LayoutId, layouts: &Layouts) -> f64 {
        let scanned = self.rule.factors.iter().position(|factor| factor.kind == Kind::Scanned);
        let Some(axis) = scanned.filter(|&axis| !self.shardings[axis].is_whole()) else {
            return 0.0;
        };
        let block = layouts.elements(output) * self.rule.output.dtype.bytes() as f64;
        let totals = block / layouts.spans(output)[axis].longest.max(1) as f64;
        let others = (layouts.mesh.extent(&self.shardings[axis].mesh) - 1) as f64;
        layouts.transfer(&self.shardings[axis].mesh, others * totals)
            + block * layouts.target.byte_seconds
    }
}
