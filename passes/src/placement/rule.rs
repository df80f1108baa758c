//! What each op allows, as data: the factors that it loops over, and how each operand's axes follow
//! them. One algorithm turns a rule into strategies.

use super::hints::Hints;
use super::survey::WHOLE_SHARE;
use crate::ranges::{Near, Range};
use crate::{cost, walk, window};
use axloom_core::plan::Work;
use axloom_core::{BlockBounds, DType, Elementwise, Halo, MeshAxes, ReduceOp};
use axloom_ir::library::AxisRole;
use axloom_ir::{Axis, Op, Reindex, Shape, TensorType};
use smallvec::SmallVec;

/// For each axis of a value, block edges other than the block rule's that it may come with.
pub type Frame = SmallVec<[Option<BlockBounds>; 4]>;

/// What splitting a factor means.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Free,
    /// It lies on exactly these mesh axes.
    Pinned(MeshAxes),
    /// The result is left partial.
    Reduced(ReduceOp),
    /// It lies on exactly these mesh axes, and leaves a partial sum along those that the result lacks.
    Routed(MeshAxes),
    /// Each device scans its block, and then adds the totals of the blocks before it.
    Scanned,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Factor {
    pub size: u64,
    pub kind: Kind,
    /// The edges that it has if it stays where an input lies.
    pub inherited: Option<BlockBounds>,
    /// A bit for each mesh axis on which the program puts an axis of its name.
    pub hints: u8,
    /// The edges that put it on one stage, if it stands for that.
    pub stage: Option<BlockBounds>,
    /// The positions beyond its block that each device also goes through, if it is split.
    pub halo: Option<Halo>,
}

/// How one axis of an operand follows the factors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    Factor(usize),
    /// The row-major product of two.
    Joined {
        outer: usize,
        inner: usize,
    },
    /// A window's input, which lies on the mesh axes of `factor`.
    Read {
        factor: usize,
        read: Reindex,
        size: u64,
        inherited: Option<BlockBounds>,
    },
    /// An indexed axis of a table. It may follow its index's factor, scaled and with a halo.
    Table {
        own: usize,
        near: Option<(usize, Near)>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub dtype: DType,
    pub uses: SmallVec<[Use; 4]>,
    /// Whether it is in parts too, where a linear op works on parts. An index or a factor is not.
    pub is_term: bool,
    pub is_generated: bool,
}

/// What a device's time goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CostClass {
    Nothing,
    /// Operations on each point, likely fused with the neighbours.
    Pointwise(u32),
    /// Work on each point, and a pass over each operand.
    Pass(Work),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub factors: Vec<Factor>,
    /// How many factors, from the first, are the axes of the op's domain.
    pub domain: usize,
    pub inputs: Vec<Operand>,
    pub output: Operand,
    pub cost_class: CostClass,
    /// Whether it may work on partial sums, and give one.
    pub linear: bool,
    /// Whether the output is its first input, updated, parts and all. Every part of an extreme starts as the whole table.
    pub scatters: bool,
    /// How much of a window's traffic it pays, out of [`WHOLE_SHARE`].
    pub halo_share: u32,
}

/// What a rule needs to know of an input.
pub struct Input<'a> {
    pub ty: &'a TensorType,
    pub frame: &'a Frame,
    pub range: Option<&'a Range>,
    pub is_generated: bool,
    pub may_be_partial: bool,
}

impl Rule {
    /// For a value that is only handed on.
    pub fn identity(ty: &TensorType, hints: &Hints) -> Rule {
        Rule::over(&ty.shape, &[ty], ty, hints)
    }

    /// Every axis follows the factor of its name, if there is one.
    fn over(domain: &Shape, inputs: &[&TensorType], output: &TensorType, hints: &Hints) -> Rule {
        let factor = |(axis, size): &(Axis, u64)| hints.factor(axis, *size);
        let operand = |ty: &TensorType| {
            let by_name = |axis| Use::Factor(domain.position(axis).unwrap_or(usize::MAX));
            Operand {
                dtype: ty.dtype,
                uses: ty.shape.names().map(by_name).collect(),
                is_term: true,
                is_generated: false,
            }
        };
        Rule {
            factors: domain.axes().iter().map(factor).collect(),
            domain: domain.rank(),
            inputs: inputs.iter().map(|ty| operand(ty)).collect(),
            output: operand(output),
            cost_class: CostClass::Nothing,
            linear: false,
            scatters: false,
            halo_share: WHOLE_SHARE,
        }
    }

    pub fn of(op: &Op, inputs: &[Input], output: &TensorType, hints: &Hints) -> Rule {
        let types: SmallVec<[&TensorType; 3]> = inputs.iter().map(|input| input.ty).collect();
        let domain = walk::domain_shape(op, &types, output);
        let mut rule = Rule::over(&domain, &types, output, hints);
        let at = |shape: &Shape, axis: &Axis| shape.position(axis).unwrap_or_default();
        let first = &types[0].shape;
        let mut mark = |axis: &Axis, kind: Kind| rule.factors[at(&domain, axis)].kind = kind;
        match op {
            Op::Reduce { reduce_op, axes } => {
                axes.iter().for_each(|x| mark(x, Kind::Reduced(*reduce_op)))
            }
            Op::Scan { axis, .. } => mark(axis, Kind::Scanned),
            Op::Shard(pins) => {
                pins.iter().for_each(|(x, mesh)| mark(x, Kind::Pinned(mesh.clone())))
            }
            Op::Library(member) if member.axis_role() == AxisRole::Summed => {
                member.axes().iter().for_each(|x| mark(x, Kind::Reduced(ReduceOp::Sum)))
            }
            Op::Library(member) => rule.take_whole(member.axes(), &domain, &types),
            Op::Rename(pairs) => {
                for (from, to) in pairs {
                    rule.inputs[0].uses[at(first, from)] = Use::Factor(at(&domain, to));
                }
            }
            Op::Split { axis, outer, inner } => {
                let (outer, inner) = (at(&domain, &outer.0), at(&domain, &inner.0));
                rule.inputs[0].uses[at(first, axis)] = Use::Joined { outer, inner };
            }
            Op::Merge { outer, inner, axis } => {
                let (outer, inner) = (at(&domain, outer), at(&domain, inner));
                rule.output.uses[at(&output.shape, axis)] = Use::Joined { outer, inner };
            }
            Op::Window(reads) => {
                for read in reads {
                    let position = at(first, &read.axis);
                    let (size, inherited) = (first.axes()[position].1, inputs[0].frame[position]);
                    let factor = match read.size {
                        Some(_) => at(&domain, &read.axis),
                        None => rule.add_factor(hints.factor(&read.axis, size)),
                    };
                    if read.size.is_some() {
                        rule.factors[factor].inherited =
                            window::following_bounds(read, size, inherited);
                    }
                    let read = read.clone();
                    rule.inputs[0].uses[position] = Use::Read { factor, read, size, inherited };
                }
            }
            Op::Gather(axes) => {
                rule.index(axes, Kind::Reduced(ReduceOp::Or), inputs, &domain, hints)
            }
            Op::Scatter { axes, scatter_op } => {
                let repeats = scatter_op.reduction().map_or(Kind::WHOLE, Kind::Reduced);
                let picking = domain.names().filter(|axis| !first.has(axis) || axes.contains(axis));
                let is_routed = axes.iter().any(|axis| hints.pin(axis).is_some());
                picking.for_each(|axis| match hints.pin(axis).filter(|_| is_routed) {
                    Some(pin) => mark(axis, Kind::Routed(pin.mesh.clone())),
                    None => mark(axis, repeats.clone()),
                });
                rule.index(axes, Kind::Free, inputs, &domain, hints);
                // A halo starts as zeros, which only a sum or a store can build on.
                for used in rule.inputs[0].uses.iter_mut().filter(|_| scatter_op.is_extreme()) {
                    if let Use::Table { near, .. } = used {
                        *near = None;
                    }
                }
                (rule.output, rule.scatters) = (rule.inputs[0].clone(), !scatter_op.is_extreme());
            }
            _ => {}
        }
        // What leaves the program has the plain block rule.
        if op.as_output().is_none() {
            inputs.iter().enumerate().for_each(|(k, input)| rule.inherit(k, input.frame));
        }

        let terms = terms(op, inputs);
        for (k, operand) in rule.inputs.iter_mut().enumerate() {
            (operand.is_term, operand.is_generated) = (terms.contains(&k), inputs[k].is_generated);
        }
        // Every device would add a generated term to its part. A table is stored first, and so is no such term.
        let mut added = terms.iter().filter(|&&k| !rule.scatters || k > 0).map(|&k| &inputs[k]);
        rule.linear =
            added.clone().any(|term| term.may_be_partial) && !added.any(|term| term.is_generated);
        rule.cost_class = match op {
            _ if let Some(member) = walk::library_call(op, &types) => {
                CostClass::Pass(member.work(&types))
            }
            Op::Scan { .. } => CostClass::Pass(Work::Operations(cost::work(op, output.dtype))),
            _ => CostClass::Pointwise(cost::work(op, output.dtype)),
        };
        rule
    }

    /// For a light map of whole lines along an axis.
    pub fn of_lines(axis: &Axis, input: &TensorType, output: &TensorType, hints: &Hints) -> Rule {
        let mut rule = Rule::over(&output.shape, &[input], output, hints);
        rule.take_whole(std::slice::from_ref(axis), &output.shape, &[input]);
        Rule { cost_class: CostClass::Pass(Work::Operations(1)), ..rule }
    }

    /// An input may have another size along such an axis, so it gets a factor of its own.
    fn take_whole(&mut self, axes: &[Axis], domain: &Shape, inputs: &[&TensorType]) {
        axes.iter()
            .filter_map(|axis| domain.position(axis))
            .for_each(|at| self.factors[at].kind = Kind::WHOLE);
        for (k, ty) in inputs.iter().enumerate() {
            for (position, (axis, size)) in ty.shape.axes().iter().enumerate() {
                if axes.contains(axis) {
                    self.inputs[k].uses[position] =
                        Use::Factor(self.add_factor(Factor::new(*size, Kind::WHOLE)));
                }
            }
        }
    }

    /// Lets a store be split along the axes that its indices stay near. Each device then goes through its
    /// neighbours' positions too, and keeps what falls in its own block. A halo that goes round changes
    /// their order, and so which of several values is kept.
    pub fn store_from_neighbours(&mut self, may_reorder: impl Fn() -> bool) {
        for used in self.inputs[0].uses.clone() {
            if let Use::Table { near: Some((factor, near)), .. } = used
                && let Some(halo) = near.sources(self.factors[factor].size)
                && !self.inputs[1..]
                    .iter()
                    .any(|it| it.is_generated && it.uses.contains(&Use::Factor(factor)))
                && (!halo.wrap || may_reorder())
            {
                (self.factors[factor].kind, self.factors[factor].halo) = (Kind::Free, Some(halo));
            }
        }
    }

    /// Lets a loop carry a table with the halos into which its routed rounds add.
    pub fn carry_halos(&mut self, shape: &Shape, hints: &Hints) {
        for (factor, axis) in self.factors.iter_mut().zip(shape.names()) {
            factor.halo = hints.pin(axis).and_then(|pin| pin.halo);
            self.scatters |= factor.halo.is_some();
        }
    }

    fn add_factor(&mut self, factor: Factor) -> usize {
        self.factors.push(factor);
        self.factors.len() - 1
    }

    /// Gives each indexed axis of the table a factor of its own, and the one that its index follows.
    fn index(
        &mut self,
        axes: &[Axis],
        kind: Kind,
        inputs: &[Input],
        domain: &Shape,
        hints: &Hints,
    ) {
        let table = &inputs[0].ty.shape;
        let mut taken: Vec<Axis> = table.names().filter(|x| !axes.contains(x)).cloned().collect();
        for (position, (axis, size)) in table.axes().iter().enumerate() {
            let Some(k) = axes.iter().position(|indexed| indexed == axis) else { continue };
            // A routed index has come to the device that holds its element.
            if let Some(pin) = hints.pin(axis) {
                let own = self.add_factor(Factor { halo: pin.halo, ..hints.factor(axis, *size) });
                self.inputs[0].uses[position] = Use::Table { own, near: None };
                continue;
            }
            let near =
                inputs[k + 1].range.and_then(|r| r.near(*size, |axis| !taken.contains(axis)));
            let near = near.and_then(|(followed, near)| {
                taken.push(followed.clone());
                Some((domain.position(&followed)?, near))
            });
            let own = self.add_factor(Factor { kind: kind.clone(), ..hints.factor(axis, *size) });
            self.inputs[0].uses[position] = Use::Table { own, near };
        }
    }

    /// Lets factors keep the edges with which input `k` may come.
    pub fn inherit(&mut self, k: usize, frame: &Frame) {
        for (used, bounds) in self.inputs[k].uses.iter().zip(frame) {
            if let Use::Factor(factor) = *used {
                let factor = &mut self.factors[factor];
                if factor.kind.pins().is_none() {
                    factor.inherited = factor.inherited.or(*bounds);
                }
            }
        }
    }

    /// The edges with which the output may come.
    pub fn frame(&self) -> Frame {
        let bounds = |used: &Use| match *used {
            Use::Factor(factor) => self.factors[factor].stage.or(self.factors[factor].inherited),
            Use::Joined { outer, inner } => {
                let (of, mul) = (self.factors[outer].size, self.factors[inner].size);
                Some(BlockBounds { of, mul, add: 0, div: 1 })
            }
            Use::Read { .. } | Use::Table { .. } => None,
        };
        self.output.uses.iter().map(bounds).collect()
    }

    /// Whether some strategy leaves the output as a partial sum.
    pub fn may_be_partial(&self) -> bool {
        let sums =
            |factor: &Factor| matches!(factor.kind.reduction(), Some(ReduceOp::Sum | ReduceOp::Or));
        self.output.dtype != DType::Bool && (self.linear || self.factors.iter().any(sums))
    }
}

/// The positions of the inputs in which an op is linear, all together.
fn terms(op: &Op, inputs: &[Input]) -> SmallVec<[usize; 2]> {
    use Elementwise::{Add, Div, Mul, Neg, Sub};
    let is_scaled = |k: usize| {
        let factor = inputs[1 - k].ty;
        inputs[k].may_be_partial && factor.shape.rank() == 0 && factor.dtype.is_float()
    };
    match op {
        Op::Map(Add | Sub | Neg) | Op::Rename(_) | Op::Reduce { reduce_op: ReduceOp::Sum, .. } => {
            (0..inputs.len()).collect()
        }
        Op::Map(Mul) => (0..2).filter(|&k| is_scaled(k)).take(1).collect(),
        Op::Map(Div) if is_scaled(0) => [0].into_iter().collect(),
        Op::Scatter { scatter_op, .. } if !scatter_op.is_extreme() => [0, inputs.len() - 1].into(),
        _ => SmallVec::new(),
    }
}

impl Kind {
    const WHOLE: Kind = Kind::Pinned(MeshAxes::new_const());

    pub fn pins(&self) -> Option<&MeshAxes> {
        if let Kind::Pinned(mesh) | Kind::Routed(mesh) = self { Some(mesh) } else { None }
    }

    pub fn reduction(&self) -> Option<ReduceOp> {
        match *self {
            Kind::Reduced(reduce_op) => Some(reduce_op),
            Kind::Routed(_) => Some(ReduceOp::Sum),
            _ => None,
        }
    }
}

impl Factor {
    pub fn new(size: u64, kind: Kind) -> Factor {
        Factor { size, kind, inherited: None, hints: 0, stage: None, halo: None }
    }
}
