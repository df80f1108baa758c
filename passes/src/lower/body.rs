//! A kernel under construction: its instructions, operands and effects.

use super::point::Index;
use crate::cost;
use crate::fold::{fold, passed_operand};
use axloom_core::kernel::{Dim, Effect, IndexedAxis, Instr, Kernel, Operand, Reg, Role, Stride};
use axloom_core::plan::{Access, Buffer, Check, Coord, Launch, Site};
use axloom_core::{Cut, DType, Elementwise, MeshShape, Scalar};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A longer innermost loop is left for threads to share.
const LONGEST_FIXED: u64 = 4096;

/// How an access may leave its block.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Reach {
    /// The runtime may have to cut the domain where it crosses an edge.
    pub crosses: bool,
    pub may_be_absent: bool,
}

#[derive(Default)]
pub struct Body {
    instrs: Vec<Instr>,
    dtypes: Vec<DType>,
    known: FxHashMap<Instr, Reg>,
    accesses: Vec<(Access, Reach)>,
    checks: Vec<Check>,
    pub effects: Vec<Effect>,
}

impl Body {
    fn push(&mut self, instr: Instr, dtype: DType) -> Reg {
        *self.known.entry(instr).or_insert_with_key(|instr| {
            self.instrs.push(instr.clone());
            self.dtypes.push(dtype);
            self.instrs.len() as Reg - 1
        })
    }

    pub fn constant(&mut self, value: Scalar) -> Reg {
        self.push(Instr::Const(value), value.dtype())
    }

    pub fn as_constant(&self, reg: Reg) -> Option<Scalar> {
        if let Instr::Const(value) = self.instrs[reg as usize] { Some(value) } else { None }
    }

    /// The same float, which the code generator doesn't take for a constant.
    pub fn disguised(&mut self, reg: Reg) -> Reg {
        let Some(value) = self.as_constant(reg) else { return reg };
        let zero = self.constant(Scalar::zero(value.dtype()));
        let difference = Instr::Apply { op: Elementwise::Sub, args: [reg, zero][..].into() };
        self.push(difference, value.dtype())
    }

    pub fn apply(&mut self, op: Elementwise, args: &[Reg]) -> Reg {
        let constants: SmallVec<[_; 4]> = args.iter().map(|&arg| self.as_constant(arg)).collect();
        let all: Option<SmallVec<[Scalar; 4]>> = constants.iter().copied().collect();
        if let Some(value) = all.and_then(|values| fold(op, &values)) {
            return self.constant(value);
        }
        if let Some(passed) = passed_operand(op, &constants) {
            return args[passed];
        }
        let dtypes: SmallVec<[_; 4]> = args.iter().map(|&arg| self.dtypes[arg as usize]).collect();
        // An op that doesn't take these is caught by the kernel's verifier.
        self.push(Instr::Apply { op, args: args.into() }, op.result(&dtypes).unwrap_or(dtypes[0]))
    }

    pub fn position(&mut self, index: &Index, dtype: DType) -> Reg {
        let mut sum = self.constant(Scalar::int(dtype, index.offset.into()));
        for &(dim, factor) in &index.terms {
            let position = self.push(Instr::Position { dim, dtype }, dtype);
            let factor = self.constant(Scalar::int(dtype, factor.into()));
            let term = self.apply(Elementwise::Mul, &[position, factor]);
            sum = self.apply(Elementwise::Add, &[sum, term]);
        }
        sum
    }

    pub fn operand(&mut self, access: Access, reach: Reach) -> usize {
        let entry = (access, reach);
        self.accesses.iter().position(|known| *known == entry).unwrap_or_else(|| {
            self.accesses.push(entry);
            self.accesses.len() - 1
        })
    }

    pub fn load(&mut self, operand: usize, indices: &[Reg], dtype: DType) -> Reg {
        self.push(Instr::Load { operand, indices: indices.into() }, dtype)
    }

    /// Reports `value` wherever it fails `check`, and `active` holds.
    pub fn check(&mut self, check: Check, value: Reg, active: Option<Reg>) {
        let (least, most) = check.dtype.integer_range().unwrap_or_default();
        let mut compare = |op, bound: i128, bound_first: bool| {
            let bound = self.constant(Scalar::int(check.dtype, bound));
            self.apply(op, &if bound_first { [bound, value] } else { [value, bound] })
        };
        let tests: Vec<Reg> = match check.kind.range() {
            None => vec![compare(Elementwise::Ne, 0, false)],
            Some((lo, hi)) if lo > hi || lo > most || hi < least => {
                vec![self.constant(Scalar::bool(false))]
            }
            Some((lo, hi)) => {
                let above = (lo > least).then(|| compare(Elementwise::Le, lo, true));
                above
                    .into_iter()
                    .chain((hi < most).then(|| compare(Elementwise::Le, hi, false)))
                    .collect()
            }
        };
        let passes = self.constant(Scalar::bool(true));
        let mut ok =
            tests.into_iter().fold(passes, |ok, test| self.apply(Elementwise::And, &[ok, test]));
        if let Some(active) = active {
            let idle = self.apply(Elementwise::Not, &[active]);
            ok = self.apply(Elementwise::Or, &[ok, idle]);
        }
        if ok != passes {
            let number =
                self.checks.iter().position(|known| *known == check).unwrap_or_else(|| {
                    self.checks.push(check);
                    self.checks.len() - 1
                });
            self.effects.push(Effect::Check { check: number as u32, ok, value });
        }
    }

    /// The kernel, and its launch but for the kernel's number.
    pub fn finish(
        self,
        loops: &[(Cut, Role)],
        buffers: &[Buffer],
        mesh: &MeshShape,
        site: &Site,
    ) -> (Kernel, Launch) {
        let is_cut = self.accesses.iter().any(|(_, reach)| reach.crosses);
        let scans = self.effects.iter().any(|effect| matches!(effect, Effect::Scan { .. }));
        let dims = loops.iter().enumerate().map(|(dim, (cut, role))| {
            let is_fixed = dim + 1 == loops.len() && cut.is_whole() && !is_cut;
            Dim {
                role: *role,
                fixed: (is_fixed && (1..=LONGEST_FIXED).contains(&cut.size)).then_some(cut.size),
            }
        });
        let dims: SmallVec<[Dim; 4]> = dims.collect();
        let reductions = self.effects.iter().filter_map(|effect| match *effect {
            Effect::Reduce { operand, combine, .. } => Some((operand, combine)),
            _ => None,
        });
        let operands = self.accesses.iter().map(|(access, reach)| {
            operand(access, *reach, &buffers[access.buffer], loops.len(), mesh)
        });
        let operands = operands.collect();
        let launch = Launch {
            kernel: 0,
            domain: loops.iter().map(|(cut, _)| cut.clone()).collect(),
            roles: dims.iter().map(|dim| dim.role).collect(),
            uncut: dims
                .iter()
                .map(|dim| dim.fixed.is_some() || (scans && dim.role == Role::Reduced))
                .collect(),
            reductions: reductions.collect(),
            work: self.work(),
            accesses: self.accesses.into_iter().map(|(access, _)| access).collect(),
            checks: self.checks,
            site: site.clone(),
        };
        (Kernel { dims, operands, body: self.instrs, effects: self.effects }, launch)
    }

    fn work(&self) -> u32 {
        let of = |(instr, &dtype): (&Instr, &DType)| match instr {
            Instr::Const(_) => 0,
            Instr::Apply { op, .. } => cost::elementwise_work(*op, dtype),
            Instr::Position { .. } => 1,
            Instr::Load { indices, .. } => 2 + 4 * indices.len() as u32,
        };
        self.instrs.iter().zip(&self.dtypes).map(of).sum::<u32>() + 2 * self.effects.len() as u32
    }
}

/// What a kernel may assume of an access. Only the strides that shape its vector code are fixed, so
/// that tensors of different sizes can share it.
fn operand(
    access: &Access,
    reach: Reach,
    buffer: &Buffer,
    dims: usize,
    mesh: &MeshShape,
) -> Operand {
    let cuts = &buffer.layout.cuts;
    // Cells from other devices may arrive in boxes of any extents.
    let same_everywhere = |cut: &Cut| {
        let blocks = mesh.extent(&cut.mesh) as u64;
        let is_even = cut.size.is_multiple_of(blocks) && cut.edges.is_none() && cut.halo.is_none();
        Some(cut.size / blocks)
            .filter(|&extent| is_even && (access.exchange.is_none() || extent == 1))
    };
    let axis_stride = |axis: usize| {
        cuts[axis + 1..]
            .iter()
            .try_fold(1i64, |stride, cut| Some(stride * same_everywhere(cut)? as i64))
    };
    let stride = |dim: usize| {
        let mut sum = Some(0i64);
        for (axis, coord) in access.coords.iter().enumerate() {
            let Coord::Affine { terms, .. } = coord else { continue };
            for &(_, factor) in terms.iter().filter(|(own, _)| *own == dim) {
                let step = axis_stride(axis).filter(|&step| dim + 1 == dims && step > 0);
                sum = sum
                    .zip(step)
                    .and_then(|(sum, step)| sum.checked_add(step.checked_mul(factor)?));
            }
        }
        sum.map_or(Stride::Given, Stride::Fixed)
    };
    let indexed =
        (0..cuts.len()).filter(|&axis| access.coords[axis] == Coord::Indexed).map(|axis| {
            let stride = axis_stride(axis).map_or(Stride::Given, Stride::Fixed);
            IndexedAxis { size: cuts[axis].size, whole: cuts[axis].is_whole(), stride }
        });
    let longest = |cut: &Cut| match (cut.edges, cut.halo) {
        (Some(_), _) => cut.size,
        (None, halo) => {
            let margin = halo.map_or(0, |halo| halo.hi.abs_diff(halo.lo));
            cut.size.div_ceil(mesh.extent(&cut.mesh) as u64).saturating_add(margin)
        }
    };
    let bytes = cuts.iter().map(longest).fold(buffer.dtype.bytes() as u64, u64::saturating_mul);
    Operand {
        dtype: buffer.dtype,
        strides: (0..dims).map(stride).collect(),
        indexed: indexed.collect(),
        optional: reach.may_be_absent,
        small: bytes < i32::MAX as u64,
    }
}
