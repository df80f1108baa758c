//! Random loop nests, against plain loops. Their values are small integers, so every order of
//! summation gives the same bits.

use crate::harness::{Loaded, Memory, push, scaled, targets};
use crate::reference::{apply, complex};
use axloom_core::DType::{self, *};
use axloom_core::abi::{Fault, Slots};
use axloom_core::kernel::{Dim, Effect, IndexedAxis, Instr, Kernel, Operand, Reg, Role, Stride};
use axloom_core::{Elementwise, ReduceOp, Scalar, ScatterOp};
use fastrand::Rng;

/// What a call gives a kernel for one operand.
struct Argument {
    /// Just what the box spans.
    elements: Vec<Scalar>,
    first: i64,
    strides: Vec<i64>,
    /// The origin, length and stride of each indexed axis.
    indexed: Vec<[i64; 3]>,
    null: bool,
}

struct Case {
    random: Rng,
    kernel: Kernel,
    starts: Vec<i64>,
    extents: Vec<i64>,
    arguments: Vec<Argument>,
    first: bool,
}

impl Case {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())]
    }

    fn new(seed: u64) -> Case {
        use Role::{Parallel as P, Reduced as R, Serial as S};
        let kernel = Kernel::default();
        let (random, first) = (Rng::with_seed(seed), !seed.is_multiple_of(3));
        let mut case =
            Case { random, kernel, starts: vec![], extents: vec![], arguments: vec![], first };
        let nests: [&[Role]; 12] = [
            &[],
            &[P],
            &[P, P],
            &[P, P, P],
            &[R],
            &[P, R],
            &[R, P],
            &[P, R, R],
            &[R, R, P],
            &[P, R, P],
            &[S],
            &[P, S, P],
        ];
        let mut room = 9000;
        for &role in nests[seed as usize % nests.len()].iter().rev() {
            let extent = case.pick(&[1, 2, 3, 4, 5, 16, 19, 33, 64, 300, 2200]).min(room);
            let fixed = case.random.bool().then_some(extent as u64);
            room /= extent;
            case.kernel.dims.insert(0, Dim { role, fixed });
            case.extents.insert(0, extent);
            case.starts.insert(0, if fixed.is_some() { 0 } else { case.random.i64(0..50) });
        }
        if case.random.u8(..4) == 0 {
            // Enough work to count as heavy.
            let zero = push(&mut case.kernel, Instr::Const(Scalar::zero(I32)));
            (0..45).for_each(|_| _ = case.apply(Elementwise::Neg, &[zero]));
        }
        let reverse = case.random.bool();
        (0..case.random.u32(1..4)).for_each(|number| case.effect(number, reverse));
        case
    }

    fn small_value(&mut self, dtype: DType) -> Scalar {
        let (re, im) = (self.random.i8(-4..=4), self.random.i8(-4..=4));
        match dtype {
            Bool => Scalar::bool(re > 0),
            _ if dtype.is_integer() => Scalar::int(dtype, re.into()),
            _ => Scalar::complex(dtype, re.into(), im.into()),
        }
    }

    fn stride(&mut self, stride: i64) -> Stride {
        if stride != 0 && self.random.u8(..6) == 0 { Stride::Given } else { Stride::Fixed(stride) }
    }

    /// An operand that moves along the dimensions that `moves` picks, and never has an element twice.
    fn operand(
        &mut self,
        dtype: DType,
        indexed: usize,
        moves: impl Fn(&mut Case, Role) -> bool,
    ) -> usize {
        let sizes: Vec<i64> = (0..indexed).map(|_| self.random.i64(1..6)).collect();
        let held = |&size: &i64| {
            let whole = self.random.bool();
            if whole {
                [0, size, 0]
            } else {
                [self.random.i64(0..size), self.random.i64(0..=size), 0]
            }
        };
        let mut axes: Vec<_> = sizes.iter().map(held).collect();
        let lengths: Vec<_> = axes.iter().map(|axis| axis[1]).chain(self.extents.clone()).collect();
        let mut order: Vec<_> = (0..lengths.len()).rev().collect();
        if self.random.u8(..4) == 0 {
            self.random.shuffle(&mut order);
        }
        let (mut strides, mut first, mut count) = (vec![0; lengths.len()], 0, 1);
        for axis in order {
            if axis < indexed || moves(self, self.kernel.dims[axis - indexed].role) {
                let factors: &[i64] =
                    if count == 1 { &[1, 1, 1, 1, -1, 2, -2, 3, -4, 7] } else { &[1, 1, -1] };
                strides[axis] = count * self.pick(factors);
                let reach = strides[axis] * (lengths[axis] - 1).max(0);
                (first, count) = (first - reach.min(0), count + reach.abs());
            }
        }
        if lengths.contains(&0) {
            // With nothing held, the pointer leads into a guard page.
            (first, count) = (-9, 1);
        }
        let mut described = crate::harness::operand(dtype, &[]);
        for (axis, size) in sizes.into_iter().enumerate() {
            axes[axis][2] = strides[axis];
            let (whole, stride) = (axes[axis][..2] == [0, size], self.stride(strides[axis]));
            described.indexed.push(IndexedAxis { size: size as u64, whole, stride });
        }
        let strides = strides.split_off(indexed);
        described.strides = strides.iter().map(|&stride| self.stride(stride)).collect();
        let (optional, small) = (self.random.u8(..6) == 0, self.random.u8(..4) > 0);
        self.kernel.operands.push(Operand { optional, small, ..described });
        let elements = (0..count).map(|_| self.small_value(dtype)).collect();
        let null = optional && self.random.bool();
        self.arguments.push(Argument { elements, first, strides, indexed: axes, null });
        self.arguments.len() - 1
    }

    fn apply(&mut self, op: Elementwise, args: &[Reg]) -> Reg {
        push(&mut self.kernel, Instr::Apply { op, args: args.into() })
    }

    fn load(&mut self, dtype: DType, indexed: usize) -> Reg {
        let indices = self.indices(indexed).into();
        let operand = self.operand(dtype, indexed, |case, _| case.random.u8(..3) > 0);
        push(&mut self.kernel, Instr::Load { operand, indices })
    }

    fn indices(&mut self, count: usize) -> Vec<Reg> {
        let index = |_| {
            let dtype = self.pick(&[I32, I32, I32, U32, I64, U64, I8, U16]);
            let loaded = self.load(dtype, 0);
            if self.random.bool() { self.apply(Elementwise::Abs, &[loaded]) } else { loaded }
        };
        (0..count).map(index).collect()
    }

    fn value(&mut self, dtype: DType) -> Reg {
        let indexed = self.pick(&[0, 0, 0, 1, 2]);
        let loaded = self.load(dtype, indexed);
        if dtype == Bool || self.extents.is_empty() || self.random.bool() {
            return loaded;
        }
        let (dim, wide) = (self.random.usize(..self.extents.len()), self.pick(&[I32, U64]));
        let position = push(&mut self.kernel, Instr::Position { dim, dtype: wide });
        let bits = push(&mut self.kernel, Instr::Const(Scalar::int(wide, 31)));
        let low = self.apply(Elementwise::And, &[position, bits]);
        let cast = self.apply(Elementwise::Cast(dtype), &[low]);
        let join = if dtype.is_half() { Elementwise::Minimum } else { Elementwise::Add };
        self.apply(join, &[loaded, cast])
    }

    fn effect(&mut self, check: u32, reverse: bool) {
        use ReduceOp::*;
        let dtype = match self.random.u8(..4) {
            0 => self.pick(&[F16, Bf16, I8, I16, U8, U16]),
            _ => self.pick(&[F32, F32, F64, Cf32, Cf64, I32, U32, I64, U64, Bool]),
        };
        // Sums and scatters of 16-bit floats are widened before they reach a kernel. Products would round.
        let is_exact = |op: &ReduceOp| match op {
            ReduceOp::Sum => !dtype.is_half(),
            ReduceOp::Product => dtype.is_integer(),
            _ => true,
        };
        let mut reductions = |all: &[ReduceOp]| {
            let all = all.iter().copied().filter(|op| op.takes(dtype)).filter(is_exact);
            self.random.choice(Vec::from_iter(all))
        };
        let running = reductions(&[Sum, Sum, Product, Max, Min]);
        let reduce_op = reductions(&[Sum, Sum, Sum, Product, Max, Min, And, Or]).unwrap();
        let (value, reduced) = (self.value(dtype), self.kernel.reduced_dims().count());
        let effect = match self.random.u8(..8) {
            0 => {
                let (value, bad) = (self.load(I32, 0), Scalar::int(I32, self.pick(&[0, -3, 9])));
                let bad = push(&mut self.kernel, Instr::Const(bad));
                Effect::Check { check, ok: self.apply(Elementwise::Ne, &[value, bad]), value }
            }
            1 | 2 => {
                let scatter_op =
                    match running.filter(|_| self.random.u8(..4) > 0 && !dtype.is_half()) {
                        Some(Sum | Product) => ScatterOp::Add,
                        Some(Max) => ScatterOp::Max,
                        Some(Min) => ScatterOp::Min,
                        _ => ScatterOp::Store,
                    };
                let (indexed, add) = (self.random.usize(1..3), scatter_op != ScatterOp::Store);
                let indices = self.indices(indexed).into();
                // Which of several stores to an element stays is open, unless they are in one loop.
                let repeats = add || self.extents.len() == 1;
                let operand =
                    self.operand(dtype, indexed, |_, role| role == Role::Parallel || !repeats);
                if !add && repeats && reduced > 0 {
                    return;
                }
                Effect::Scatter { operand, indices, value, scatter_op }
            }
            3 | 4 if reduced == 1 && dtype != Bool => {
                let reduce_op = running.unwrap();
                let start = Instr::Const(self.small_value(dtype));
                let start = self.random.bool().then(|| push(&mut self.kernel, start));
                let operand = self.operand(dtype, 0, |_, _| true);
                Effect::Scan { operand, value, start, reverse, reduce_op }
            }
            choice @ 3..=6 if reduced > 0 || choice == 3 => {
                let operand = self.operand(dtype, 0, |_, role| role != Role::Reduced);
                Effect::Reduce { operand, value, reduce_op }
            }
            _ => Effect::Store { operand: self.operand(dtype, 0, |_, _| true), value },
        };
        self.kernel.effects.push(effect);
    }

    fn element(
        &self,
        operand: usize,
        point: &[i64],
        indices: &[Reg],
        values: &[Scalar],
    ) -> Option<usize> {
        let argument = &self.arguments[operand];
        let mut element =
            argument.first + point.iter().zip(&argument.strides).map(|(i, s)| i * s).sum::<i64>();
        for (axis, &[origin, len, stride]) in argument.indexed.iter().enumerate() {
            let size = self.kernel.operands[operand].indexed[axis].size as i64;
            let index = i64::try_from(values[indices[axis] as usize].as_int()?).ok()?;
            let local = (index - origin).rem_euclid(size);
            element += ((0..size).contains(&index) && local < len).then_some(local * stride)?;
        }
        (!argument.null).then_some(element as usize)
    }

    /// The memory after a call, and the faults of which it must report one.
    fn expected(&self) -> (Vec<Vec<Scalar>>, Vec<Fault>) {
        let mut memory: Vec<_> =
            self.arguments.iter().map(|argument| argument.elements.clone()).collect();
        let mut faults = Vec::new();
        let reduced: Vec<_> = self.kernel.reduced_dims().collect();
        let backwards =
            self.kernel.effects.iter().any(|e| matches!(e, Effect::Scan { reverse: true, .. }));
        let count: i64 = self.extents.iter().product();
        for number in (0..count).map(|number| if backwards { count - 1 - number } else { number }) {
            let along = |dim: usize| {
                number / self.extents[dim + 1..].iter().product::<i64>() % self.extents[dim]
            };
            let point: Vec<_> = (0..self.extents.len()).map(along).collect();
            let begins = reduced
                .iter()
                .all(|&dim| point[dim] == if backwards { self.extents[dim] - 1 } else { 0 });
            let values = self.evaluate(&point);
            let fold = |op: ReduceOp, a, b| apply(op.elementwise(), &[a, b]);
            for effect in &self.kernel.effects {
                let (operand, indices, value) = match *effect {
                    Effect::Check { check, ok, value } => {
                        let value = values[value as usize].as_int().unwrap() as i64;
                        let fault = Fault { check: i64::from(check) + 1, value };
                        faults.extend(values[ok as usize].is_zero().then_some(fault));
                        continue;
                    }
                    Effect::Scatter { operand, ref indices, value, .. } => {
                        (operand, &indices[..], value)
                    }
                    Effect::Store { operand, value }
                    | Effect::Reduce { operand, value, .. }
                    | Effect::Scan { operand, value, .. } => (operand, &[][..], value),
                };
                let Some(element) = self.element(operand, &point, indices, &values) else {
                    continue;
                };
                let (elements, value) = (&mut memory[operand], values[value as usize]);
                elements[element] = match *effect {
                    Effect::Scatter { scatter_op, .. } => scatter_op
                        .reduction()
                        .map_or(value, |op| fold(op, elements[element], value)),
                    Effect::Reduce { reduce_op, .. } if !(begins && self.first) => {
                        fold(reduce_op, elements[element], value)
                    }
                    Effect::Scan { start, reduce_op, .. } if begins => {
                        start.map_or(value, |start| fold(reduce_op, values[start as usize], value))
                    }
                    Effect::Scan { reverse, reduce_op, .. } => {
                        let step = self.arguments[operand].strides[reduced[0]]
                            * if reverse { 1 } else { -1 };
                        fold(reduce_op, elements[(element as i64 + step) as usize], value)
                    }
                    _ => value,
                };
            }
        }
        (memory, faults)
    }

    fn evaluate(&self, point: &[i64]) -> Vec<Scalar> {
        let mut values: Vec<Scalar> = Vec::new();
        for instr in &self.kernel.body {
            values.push(match *instr {
                Instr::RowReduce { .. } => unreachable!("no nest here reduces rows"),
                Instr::Const(value) => value,
                Instr::Position { dim, dtype } => {
                    Scalar::int(dtype, (self.starts[dim] + point[dim]).into())
                }
                Instr::Load { operand, ref indices } => {
                    match self.element(operand, point, indices, &values) {
                        Some(element) => self.arguments[operand].elements[element],
                        None => Scalar::zero(self.kernel.operands[operand].dtype),
                    }
                }
                Instr::Apply { op, ref args } => {
                    apply(op, &args.iter().map(|&arg| values[arg as usize]).collect::<Vec<_>>())
                }
            });
        }
        values
    }

    fn words(&self, memories: &[Memory]) -> Vec<i64> {
        let slots = Slots::new(self.extents.len(), self.arguments.iter().map(|a| a.indexed.len()));
        let mut words = vec![0; slots.words()];
        words[Slots::FIRST] = self.first.into();
        for dim in 0..self.extents.len() {
            (words[slots.start(dim)], words[slots.extent(dim)]) =
                (self.starts[dim], self.extents[dim]);
        }
        for (operand, argument) in self.arguments.iter().enumerate() {
            let address = memories[operand].address(argument.first);
            words[slots.pointer(operand)] = if argument.null { 0 } else { address };
            for (dim, &stride) in argument.strides.iter().enumerate() {
                words[slots.stride(operand, dim)] = stride;
            }
            for (axis, described) in argument.indexed.iter().enumerate() {
                words[slots.indexed_origin(operand, axis)..][..3].copy_from_slice(described);
            }
        }
        words
    }
}

#[test]
fn random_nests_match_plain_loops() {
    let cases: Vec<_> = (0..scaled(112) as u64).map(Case::new).collect();
    let kernels: Vec<_> = cases.iter().map(|case| case.kernel.clone()).collect();
    let loaded: Vec<_> =
        targets().into_iter().map(|target| (target, Loaded::new(&kernels, &target))).collect();
    for (seed, case) in cases.iter().enumerate() {
        let (expected, faults) = case.expected();
        for ((target, loaded), guard_after) in
            loaded.iter().flat_map(|one| [(one, true), (one, false)])
        {
            let context = || {
                format!("seed {seed} on {target:?}, extents {:?}\n{}", case.extents, case.kernel)
            };
            let memories: Vec<_> =
                case.arguments.iter().map(|a| Memory::of(&a.elements, guard_after)).collect();
            let fault = loaded.call(seed, &case.words(&memories));
            let right =
                if faults.is_empty() { fault == Fault::default() } else { faults.contains(&fault) };
            assert!(right, "{fault:?} for {}", context());
            for (operand, memory) in memories.iter().enumerate() {
                for (element, (got, &want)) in
                    memory.values().into_iter().zip(&expected[operand]).enumerate()
                {
                    let equal = got.as_int() == want.as_int() && complex(got) == complex(want);
                    assert!(equal, "m{operand}[{element}] is {got}, not {want}, for {}", context());
                }
            }
        }
    }
}
