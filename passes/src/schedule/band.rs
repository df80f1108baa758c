//! Lets slabs skip the columns that a mask of positions rules out, as that of causal attention does.
//!
//! The steps are evaluated once, for any point outside the band, with only constants known. They may be
//! left out there if all that they would hand on from there is nothing. A product with zero counts as
//! zero, and a sum with -∞ as -∞, whatever the other operand is.

use super::{each_list, variant};
use crate::fold::fold;
use axloom_core::Elementwise::*;
use axloom_core::kernel::{Effect, Instr, Kernel, Reg, Role};
use axloom_core::plan::{Band, BufferId, Coord, Launch, Mode, Plan, Routine, Step, Tiled};
use axloom_core::{AxisSharding, Elementwise, Scalar};
use std::collections::BTreeMap;

/// Below this, no sum of a few positions and constants overflows.
const LONGEST: i64 = 1 << 28;
const ANY_DISTANCE: [i64; 2] = [-LONGEST, LONGEST];

pub fn skip_masked_columns(plan: &mut Plan, kernels: &mut Vec<Kernel>) {
    each_list(&mut plan.steps, &mut |list| {
        for step in list {
            let Step::Tiled(tiled @ Tiled { skew: None, .. }) = step else { continue };
            tiled.band = find_band(tiled, kernels);
            for (step, dim) in
                tiled.body.iter_mut().zip(tiled.band.iter().flat_map(|band| &band.dims))
            {
                if let (Step::Kernel(launch), Some(dim)) = (step, dim) {
                    variant(launch, kernels, |kernel| kernel.dims[*dim].fixed = None);
                }
            }
        }
    });
}

fn find_band(tiled: &Tiled, kernels: &[Kernel]) -> Option<Band> {
    let rows = tiled.domain.last().filter(|rows| rows.size < LONGEST as u64)?;
    let mut candidates = tiled
        .members()
        .flat_map(|(position, step, dims)| {
            let Step::Kernel(launch) = step else { return Vec::new() };
            let mut found = Vec::new();
            for column in (0..launch.domain.len()).filter(|dim| !dims.contains(dim)) {
                let distances = distances(&kernels[launch.kernel], [dims[dims.len() - 1], column]);
                found.extend(
                    distances
                        .into_iter()
                        .flatten()
                        .filter(|it| *it != ANY_DISTANCE)
                        .map(|it| (position, column, it)),
                );
            }
            found
        })
        .collect::<Vec<_>>();
    let width = |[least, greatest]: [i64; 2]| {
        greatest.min(rows.size as i64) - least.max(-(rows.size as i64))
    };
    candidates.sort_by_key(|it| width(it.2));
    candidates.into_iter().find_map(|(position, column, distances)| {
        let (dims, axes) = spread(tiled, position, column)?;
        let columns = tiled.body[position].domain()?[column].size;
        let band = Band { dims, columns, distances };
        ((1..LONGEST as u64).contains(&columns)
            && adds_nothing(tiled, kernels, &band, &axes).is_some())
        .then_some(band)
    })
}

/// For each instruction, the distances from row to column at which it can be false, and true.
fn distances(kernel: &Kernel, [row, column]: [usize; 2]) -> Vec<[[i64; 2]; 2]> {
    // An integer as the factors of the row and the column, and a constant.
    let (mut sums, mut all) = (Vec::<Option<[i64; 3]>>::new(), Vec::<[[i64; 2]; 2]>::new());
    let both = |one: [i64; 2], other: [i64; 2]| [one[0].max(other[0]), one[1].min(other[1])];
    for instr in &kernel.body {
        let combined = |args: &[Reg], sign: i64| {
            let (one, other) = (sums[args[0] as usize]?, sums[args[1] as usize]?);
            Some([0, 1, 2].map(|it| one[it] + sign * other[it]))
        };
        let of = |reg: Reg| all[reg as usize];
        let can_be = match instr {
            Instr::Apply { op: op @ (Lt | Le), args } => {
                let slack = i64::from(*op == Lt);
                match (combined(args, -1), &kernel.body[args[0] as usize], sums[args[1] as usize]) {
                    (Some([-1, 1, by]), ..) => [[1 - slack - by, LONGEST], [-LONGEST, -slack - by]],
                    (Some([1, -1, by]), ..) => [[-LONGEST, by + slack - 1], [by + slack, LONGEST]],
                    (_, Instr::Apply { op: Abs, args }, Some([0, 0, most]))
                        if let Some([-1, 1, 0] | [1, -1, 0]) = sums[args[0] as usize] =>
                    {
                        [ANY_DISTANCE, [slack - most, most - slack]]
                    }
                    _ => [ANY_DISTANCE; 2],
                }
            }
            Instr::Apply { op: Not, args } => [of(args[0])[1], of(args[0])[0]],
            Instr::Apply { op: And, args } => [ANY_DISTANCE, both(of(args[0])[1], of(args[1])[1])],
            Instr::Apply { op: Or, args } => [both(of(args[0])[0], of(args[1])[0]), ANY_DISTANCE],
            _ => [ANY_DISTANCE; 2],
        };
        let is_signed = |dtype: axloom_core::DType| {
            dtype.integer_range().is_some_and(|it| it.0 <= i32::MIN.into())
        };
        let sum = match instr {
            Instr::Const(value) if is_signed(value.dtype()) => {
                value.as_int().map(|it| [0, 0, it as i64])
            }
            Instr::Position { dim, dtype } if is_signed(*dtype) && [row, column].contains(dim) => {
                Some([(*dim == row).into(), (*dim == column).into(), 0])
            }
            Instr::Apply { op: Add, args } => combined(args, 1),
            Instr::Apply { op: Sub, args } => combined(args, -1),
            _ => None,
        };
        sums.push(sum.filter(|[row, column, by]| {
            row.abs() <= 1 && column.abs() <= 1 && (-LONGEST..LONGEST).contains(by)
        }));
        all.push(can_be);
    }
    all
}

type Axes = BTreeMap<BufferId, usize>;

/// Follows a dimension of one step through what the steps hand on. It gives each step's dimension along
/// it, and the axis of each buffer that they write.
fn spread(tiled: &Tiled, position: usize, column: usize) -> Option<(Vec<Option<usize>>, Axes)> {
    let made = Vec::from_iter(tiled.body.iter().flat_map(Step::written));
    let (mut dims, mut axes) = (vec![None; tiled.body.len()], Axes::new());
    dims[position] = Some(column);
    for (position, step) in tiled.body.iter().enumerate().cycle().take(tiled.body.len().pow(2)) {
        for access in step.accesses().iter().filter(|access| made.contains(&access.buffer)) {
            if let Some(&axis) = axes.get(&access.buffer) {
                let dim = access.coords[axis].dimension()?;
                (*dims[position].get_or_insert(dim) == dim).then_some(())?;
            } else if let Some(dim) = dims[position] {
                let axis = access
                    .coords
                    .iter()
                    .position(|coord| *coord != Coord::Indexed && coord.depends_on(dim));
                axes.extend(axis.map(|axis| (access.buffer, axis)));
            }
        }
    }
    let agrees = |(step, dim): (&Step, &Option<usize>)| {
        step.accesses().iter().all(|it| {
            axes.get(&it.buffer)
                .is_none_or(|&axis| dim.is_some() && it.coords[axis].dimension() == *dim)
        })
    };
    tiled.body.iter().zip(&dims).all(agrees).then_some((dims, axes))
}

fn adds_nothing(tiled: &Tiled, kernels: &[Kernel], band: &Band, axes: &Axes) -> Option<()> {
    let mut known = BTreeMap::<BufferId, Scalar>::new();
    for ((_, step, dims), &column) in tiled.members().zip(&band.dims) {
        let Some(column) = column else { continue };
        let is_local = step.accesses().iter().all(|access| access.exchange.is_none());
        (is_local
            && !dims.contains(&column)
            && step.domain()?[column] == AxisSharding::whole(band.columns))
        .then_some(())?;
        let is_dropped = |buffer| axes.contains_key(&buffer) && tiled.is_scratch(buffer);
        match step {
            Step::Library(call) if call.routine == Routine::Product => {
                let target = call.accesses[2].buffer;
                let is_zero = call.accesses[..2]
                    .iter()
                    .any(|it| known.get(&it.buffer).is_some_and(|it| it.is_zero()));
                let only_adds = !axes.contains_key(&target) || Tiled::sums_over_slabs(step, dims);
                (is_dropped(target) || (is_zero && only_adds)).then_some(())?;
            }
            Step::Kernel(launch) => {
                let kernel = &kernels[launch.kernel];
                let values =
                    outside_values(kernel, launch, [dims[dims.len() - 1], column], band, &known)?;
                let mut stored = BTreeMap::new();
                for effect in &kernel.effects {
                    let access = &launch.accesses[effect.operand()?];
                    let is_along = axes.contains_key(&access.buffer);
                    let value = match *effect {
                        Effect::Store { value, .. } if is_dropped(access.buffer) => {
                            values[value as usize]
                        }
                        Effect::Reduce { .. } if is_dropped(access.buffer) => None,
                        Effect::Store { .. } if !is_along && kernel.reduces_rows() => None,
                        Effect::Reduce { value, reduce_op, .. } if !is_along => values
                            [value as usize]
                            .filter(|it| is_identity(*it, reduce_op))
                            .map(|_| None)?,
                        _ => return None,
                    };
                    // Unrolled stores share a buffer.
                    let all = stored.entry(access.buffer).or_insert(value);
                    *all = all.filter(|_| *all == value && access.mode == Mode::Write);
                }
                known.extend(
                    stored.into_iter().filter_map(|(buffer, value)| Some((buffer, value?))),
                );
            }
            _ => return None,
        }
    }
    Some(())
}

fn is_identity(value: Scalar, reduce_op: axloom_core::ReduceOp) -> bool {
    let identity = reduce_op.identity(value.dtype());
    value == identity || (value.is_zero() && identity.is_zero())
}

/// The constants among a kernel's values outside the band, unless its rows' reductions need those points.
fn outside_values(
    kernel: &Kernel,
    launch: &Launch,
    dims: [usize; 2],
    band: &Band,
    known: &BTreeMap<BufferId, Scalar>,
) -> Option<Vec<Option<Scalar>>> {
    kernel.recurrence.is_none().then_some(())?;
    let is_inside =
        |[least, greatest]: [i64; 2]| band.distances[0] <= least && greatest <= band.distances[1];
    let mut values = Vec::<Option<Scalar>>::new();
    for (instr, can_be) in kernel.body.iter().zip(distances(kernel, dims)) {
        let inputs = Vec::from_iter(instr.inputs().iter().map(|&input| values[input as usize]));
        values.push(match *instr {
            _ if let Some(only_inside) = can_be.into_iter().position(is_inside) => {
                Some(Scalar::bool(only_inside == 0))
            }
            Instr::Const(value) => Some(value),
            Instr::Load { operand, .. } if inputs.is_empty() => {
                known.get(&launch.accesses[operand].buffer).copied()
            }
            Instr::Apply { op, .. } => applied(op, &inputs),
            Instr::RowReduce { reduce_op, .. } if launch.roles[dims[1]] == Role::Reduced => {
                inputs[0].filter(|it| is_identity(*it, reduce_op)).map(|_| None)?
            }
            _ => None,
        });
    }
    Some(values)
}

fn applied(op: Elementwise, args: &[Option<Scalar>]) -> Option<Scalar> {
    let is_least =
        |value: &Scalar| value.dtype().is_float() && value.parts().0 == f64::NEG_INFINITY;
    let folded = args.iter().copied().collect::<Option<Vec<_>>>().and_then(|args| fold(op, &args));
    folded.or(match (op, args) {
        (Select, [Some(condition), then, otherwise]) => {
            *(if condition.is_zero() { otherwise } else { then })
        }
        (Select, [None, then, otherwise]) if then == otherwise => *then,
        (Mul | And, [Some(zero), None] | [None, Some(zero)])
        | (Div, [Some(zero), None])
        | (Neg, [Some(zero)])
            if zero.is_zero() =>
        {
            Some(*zero)
        }
        (Add, [Some(least), None] | [None, Some(least)]) | (Sub, [Some(least), None])
            if is_least(least) =>
        {
            Some(*least)
        }
        (Exp, [Some(least)]) if is_least(least) => Some(Scalar::zero(least.dtype())),
        _ => None,
    })
}
