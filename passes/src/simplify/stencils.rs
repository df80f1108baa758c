//! Rules that give a stencil or a convolution one form, however it was spelled.

use super::{Inputs, LOOKBACK, Simpler, Simplifier};
use crate::ranges::Affine;
use crate::window;
use axloom_core::{DType, Elementwise, Scalar};
use axloom_ir::{Axes, Axis, Op, Reindex, Shape, Value};

/// How many maps a padding is moved past, and how many elements it may add for each that it keeps.
const MOST_MAPS: usize = 256;
const MOST_GROWTH: f64 = 1.5;

impl Simplifier<'_> {
    fn int(&mut self, value: i64) -> Result<Value, String> {
        self.emit(Op::Const(Scalar::int(DType::I32, value.into())), &[])
    }

    fn apply(&mut self, op: Elementwise, inputs: &[Value]) -> Result<Value, String> {
        self.emit(Op::Map(op), inputs)
    }

    fn iota(&mut self, axis: &Axis, size: u64) -> Result<Value, String> {
        self.emit(Op::Iota { axis: axis.clone(), size, dtype: DType::I32 }, &[])
    }

    /// A sum of multiples of the positions along some axes of `shape`.
    pub(super) fn positions(
        &mut self,
        terms: &[(Axis, i64)],
        offset: i64,
        shape: &Shape,
    ) -> Result<Value, String> {
        let mut sum = self.int(offset)?;
        for (axis, factor) in terms {
            let args = [self.iota(axis, shape.size(axis).unwrap_or(1))?, self.int(*factor)?];
            let term = self.apply(Elementwise::Mul, &args)?;
            sum = self.apply(Elementwise::Add, &[sum, term])?;
        }
        Ok(sum)
    }

    /// Padding a formula of slices is that formula of shifts, where it counts. So a store to a slice,
    /// and the gradient of a slice, take no pass of their own.
    pub(super) fn padded_slices(&mut self, reads: &[Reindex], input: Value) -> Simpler {
        let shape = self.shape(input).clone();
        let is_pad = |read: &Reindex| {
            let size = shape.size(&read.axis).unwrap_or(0) as i64;
            let covers =
                read.size.is_some_and(|new| new < 1 << 30 && read.start + new as i64 >= size);
            read.step == 1
                && !read.wrap
                && (-(1 << 30)..=0).contains(&read.start)
                && covers
                && size > 0
        };
        let growth = |read: &Reindex| {
            read.size.unwrap_or(0) as f64 / shape.size(&read.axis).unwrap_or(0) as f64
        };
        let (mut maps, mut slices) = (Vec::new(), Vec::new());
        if !reads.iter().all(is_pad)
            || reads.iter().map(growth).product::<f64>() > MOST_GROWTH
            || !self.is_of_slices(input, reads, &mut maps, &mut slices)
        {
            return Ok(None);
        }
        let mut moved = Vec::<(Value, Value)>::new();
        for slice in slices {
            let Some((Op::Window(mut own), inputs)) = self.definition(slice) else {
                return Ok(None);
            };
            for read in own.iter_mut().filter(|read| read.size.is_some()) {
                if let Some(pad) = reads.iter().find(|pad| pad.axis == read.axis) {
                    (read.start, read.size) = (read.start + pad.start, pad.size);
                }
            }
            moved.push((slice, self.emit(Op::Window(own), &inputs)?));
        }
        let after = |moved: &[(Value, Value)], value| {
            moved.iter().find(|it| it.0 == value).map_or(value, |it| it.1)
        };
        for map in maps {
            let Some((op, inputs)) = self.definition(map) else { return Ok(None) };
            let inputs = Inputs::from_iter(inputs.iter().map(|&input| after(&moved, input)));
            moved.push((map, self.emit(op, &inputs)?));
        }
        let mut counts = self.emit(Op::Const(Scalar::bool(true)), &[])?;
        for Reindex { axis, start, size, .. } in reads {
            let position = self.iota(axis, size.unwrap_or(0))?;
            let [first, end] =
                [self.int(-start)?, self.int(shape.size(axis).unwrap_or(0) as i64 - start)?];
            for (op, args) in
                [(Elementwise::Le, [first, position]), (Elementwise::Lt, [position, end])]
            {
                let test = self.apply(op, &args)?;
                counts = self.apply(Elementwise::And, &[counts, test])?;
            }
        }
        let zero = self.emit(Op::Const(Scalar::zero(self.out.ty(input).dtype)), &[])?;
        self.apply(Elementwise::Select, &[counts, after(&moved, input), zero]).map(Some)
    }

    /// Whether a value has the padded axes only from slices that are padded back to their source's size.
    /// It lists those, and the cheap maps after them, each after its inputs.
    fn is_of_slices(
        &self,
        value: Value,
        pads: &[Reindex],
        maps: &mut Vec<Value>,
        slices: &mut Vec<Value>,
    ) -> bool {
        if maps.contains(&value)
            || slices.contains(&value)
            || !pads.iter().any(|pad| self.shape(value).has(&pad.axis))
        {
            return true;
        }
        match self.definition(value) {
            Some((Op::Map(op), inputs))
                if maps.len() < MOST_MAPS && (op.work() <= 2 || self.uses(value) <= 1) =>
            {
                // The place is taken at once, so that the limit bounds the depth too.
                maps.push(value);
                let holds =
                    inputs.iter().all(|&input| self.is_of_slices(input, pads, maps, slices));
                maps.retain(|&other| other != value);
                maps.push(value);
                holds
            }
            Some((Op::Window(reads), inputs)) => {
                slices.push(value);
                pads.iter().filter(|pad| self.shape(value).has(&pad.axis)).all(|pad| {
                    let is_slice = reads
                        .iter()
                        .any(|read| read.axis == pad.axis && read.step == 1 && !read.wrap);
                    is_slice && self.shape(inputs[0]).size(&pad.axis) == pad.size
                })
            }
            _ => false,
        }
    }

    /// Adding products at shifted positions, as a convolution's gradient does, is a convolution too. This
    /// gives the part of the sums that `crop` reads.
    pub(super) fn scatter_as_product(
        &mut self,
        axes: &Axes,
        inputs: &[Value],
        crop: &[Reindex],
    ) -> Simpler {
        let (base, update) = (inputs[0], inputs[inputs.len() - 1]);
        let (summed, factors) = match self.definition(update) {
            Some((Op::Map(Elementwise::Mul), factors)) => (Axes::new(), factors),
            Some((ref op, ref factors)) if let Some(summed) = op.as_product() => {
                (summed.clone(), factors.clone())
            }
            _ => return Ok(None),
        };
        let (table, dtype) = (self.shape(base).clone(), self.out.ty(base).dtype);
        let is_crop = |read: &Reindex| {
            axes.contains(&read.axis)
                && read.step == 1
                && read.size.is_some()
                && window::is_inside(read, table.size(&read.axis).unwrap_or(0))
        };
        let index = |(axis, &index): (&Axis, &Value)| {
            let (range, size) = (
                self.range(index).filter(|_| self.cannot_fail(index, LOOKBACK))?,
                table.size(axis)?,
            );
            let wrapped =
                range.as_wrapped(size).filter(|_| self.shape(update).size(axis) == Some(size));
            range.as_affine().map(|sum| (sum, false)).or(wrapped.map(|sum| (sum, true)))
        };
        let Some((indices, wraps)) =
            axes.iter().zip(&inputs[1..]).map(index).collect::<Option<(Vec<_>, Vec<_>)>>()
        else {
            return Ok(None);
        };
        let [one, other] = [0, 1].map(|side| self.shape(factors[side]).clone());
        let mut sides = [(0, &one, &other), (1, &other, &one)].into_iter();
        let found = sides
            .find_map(|(side, moved, fixed)| Some((side, taps(axes, &indices, moved, fixed)?)));
        let is_real = dtype.is_float() && factors.iter().all(|&it| self.out.ty(it).dtype == dtype);
        let Some((side, taps)) =
            found.filter(|_| is_real && self.uses(update) <= 1 && crop.iter().all(is_crop))
        else {
            return Ok(None);
        };
        // Nothing else may be summed by the scatter, or be broadcast over it.
        let is_known = |axis: &Axis| taps.has(axis) || table.has(axis);
        let covers = inputs[1..].iter().all(|&it| self.shape(it).names().all(is_known));
        let is_apart = summed.iter().all(|axis| !table.has(axis))
            && taps.names().all(|axis| !table.has(axis) && !summed.contains(axis));
        if !covers
            || !is_apart
            || taps.rank() == 0
            || table.elements() == 0
            || self.shape(update).elements() == 0
        {
            return Ok(None);
        }

        let (mut pads, mut operands) = (Vec::new(), Inputs::from_elem(factors[side], 1));
        for ((axis, index), wrap) in axes.iter().zip(&indices).zip(wraps) {
            let own = crop.iter().find(|read| read.axis == *axis);
            let (first, size) = own.map_or((0, table.size(axis)), |read| (read.start, read.size));
            let (size, (least, most)) = (size.unwrap_or(0), index.spans(&taps));
            let wide = size.saturating_add(most.abs_diff(least));
            if wide.max(index.offset.unsigned_abs()) >= 1 << 30 || wide > 4 * size {
                return Ok(None);
            }
            pads.push(Reindex {
                axis: axis.clone(),
                start: first - index.offset - most,
                step: 1,
                size: Some(wide),
                wrap,
            });
            let back =
                |(own, factor): &(Axis, i64)| (own.clone(), if own == axis { 1 } else { -factor });
            let mut shape = taps.clone();
            shape.set(axis.clone(), size);
            operands.push(self.positions(
                &Vec::from_iter(index.terms.iter().map(back)),
                most,
                &shape,
            )?);
        }
        operands[0] = self.emit(Op::Window(pads), &operands[..1])?;
        let patches = self.emit(Op::Gather(axes.clone()), &operands)?;
        let mut all = Axes::from_iter(summed.iter().chain(taps.names()).cloned());
        all.sort();
        let sums = self.emit(Op::product(all), &[patches, factors[1 - side]])?;
        let base = self.emit(Op::Window(crop.to_vec()), &[base])?;
        let is_zero = self.constant(self.unbroadcast(base)).is_some_and(Scalar::is_zero);
        let total = if is_zero { sums } else { self.apply(Elementwise::Add, &[base, sums])? };
        self.broadcast_to(total, &self.shape(base).clone()).map(Some)
    }
}

/// The axes that shift some indices, if each index is otherwise the position along its own axis, which
/// only the `moved` factor has, and only the `fixed` factor has those that shift.
fn taps(axes: &Axes, indices: &[Affine], moved: &Shape, fixed: &Shape) -> Option<Shape> {
    let mut taps = Shape::default();
    for (axis, index) in axes.iter().zip(indices) {
        (index.terms.contains(&(axis.clone(), 1)) && moved.has(axis) && !fixed.has(axis))
            .then_some(())?;
        for (tap, _) in index.terms.iter().filter(|term| term.0 != *axis) {
            taps.set(tap.clone(), fixed.size(tap).filter(|_| !moved.has(tap))?);
        }
    }
    Some(taps)
}
