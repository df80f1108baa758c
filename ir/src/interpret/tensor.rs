//! The interpreter's tensors, and the one loop that walks them.

use super::arithmetic::Number;
use crate::{Axis, Port, Shape, TensorType};
use axloom_core::{Encoding, HostTensor, Scalar};
use num_complex::Complex64;
use smallvec::SmallVec;

/// Elements in the row-major order of the sorted axes.
pub struct Tensor {
    pub ty: TensorType,
    /// The bits of an integer, of an `f64`, or of two `f64`, for each element.
    words: Vec<u64>,
}

impl Tensor {
    pub fn zeros(ty: &TensorType) -> Result<Tensor, String> {
        let words = ty.shape.elements().saturating_mul(if ty.dtype.is_complex() { 2 } else { 1 });
        Ok(Tensor { ty: ty.clone(), words: zeroed(words, ty)? })
    }

    pub fn get(&self, at: usize) -> Number {
        let float = |at: usize| f64::from_bits(self.words[at]);
        match self.ty.dtype.encoding() {
            Encoding::Signed(_) => Number::Int((self.words[at] as i64).into()),
            Encoding::Truth | Encoding::Unsigned(_) => Number::Int(self.words[at].into()),
            Encoding::Float(_) => Number::Float(float(at)),
            Encoding::Complex(_) => {
                Number::Complex(Complex64::new(float(2 * at), float(2 * at + 1)))
            }
        }
    }

    /// Wraps an integer, but keeps all of a float's digits until [`Tensor::round`].
    pub fn set(&mut self, at: usize, number: Number) {
        match number {
            Number::Int(value) => self.words[at] = self.ty.dtype.wrap(value as u64),
            Number::Float(value) => self.words[at] = value.to_bits(),
            Number::Complex(value) => {
                self.words[2 * at] = value.re.to_bits();
                self.words[2 * at + 1] = value.im.to_bits();
            }
        }
    }

    /// A real tensor takes the real part.
    pub fn set_complex(&mut self, at: usize, value: Complex64) {
        let is_complex = self.ty.dtype.is_complex();
        self.set(at, if is_complex { Number::Complex(value) } else { Number::Float(value.re) });
    }

    pub fn round(&mut self) {
        if let Some(precision) = self.ty.dtype.precision() {
            for word in &mut self.words {
                *word = precision.round(f64::from_bits(*word)).to_bits();
            }
        }
    }

    /// How far apart neighbours along `axis` are; 0 if the tensor lacks it.
    pub fn stride(&self, axis: &Axis) -> usize {
        stride_in(self.ty.shape.axes(), axis)
    }

    pub fn strides(&self, domain: &Shape) -> Strides {
        domain.names().map(|axis| self.stride(axis)).collect()
    }

    pub fn import(host: &HostTensor, port: &Port, ty: &TensorType) -> Result<Tensor, String> {
        let (sizes, strides) = host_layout(port, &ty.shape);
        let bytes = ty.shape.elements().saturating_mul(ty.dtype.bytes() as u64);
        if host.dtype != ty.dtype || host.shape != sizes || host.bytes.len() as u64 != bytes {
            return Err(format!(
                "`{}` is {}{sizes:?}, and was given {}{:?} in {} bytes",
                port.name,
                ty.dtype,
                host.dtype,
                host.shape,
                host.bytes.len()
            ));
        }
        let mut tensor = Tensor::zeros(ty)?;
        walk(&ty.shape, &[tensor.strides(&ty.shape), strides], |at| {
            tensor.set(
                at[0],
                Scalar::from_bytes(ty.dtype, &host.bytes[at[1] * ty.dtype.bytes()..]).into(),
            );
        });
        Ok(tensor)
    }

    pub fn export(&self, port: &Port) -> Result<HostTensor, String> {
        let TensorType { dtype, shape } = &self.ty;
        let (sizes, strides) = host_layout(port, shape);
        let mut bytes = zeroed(shape.elements() * dtype.bytes() as u64, &self.ty)?;
        walk(shape, &[self.strides(shape), strides], |at| {
            let value = match self.get(at[0]) {
                Number::Int(value) => Scalar::int(*dtype, value),
                other => Scalar::complex(*dtype, other.complex().re, other.complex().im),
            };
            let width = dtype.bytes();
            bytes[at[1] * width..][..width].copy_from_slice(&value.to_padded_bytes()[..width]);
        });
        Ok(HostTensor { dtype: *dtype, shape: sizes, bytes })
    }
}

/// One for each axis of a domain.
pub type Strides = SmallVec<[usize; 6]>;

/// Visits the points of `domain` in row-major order, with an offset for each list of strides.
pub fn walk(domain: &Shape, strides: &[Strides], mut visit: impl FnMut(&[usize])) {
    if domain.elements() == 0 {
        return;
    }
    let mut point = vec![0; domain.rank()];
    let mut offsets = vec![0; strides.len()];
    'points: loop {
        visit(&offsets);
        for (dim, (_, size)) in domain.axes().iter().enumerate().rev() {
            let moving = offsets.iter_mut().zip(strides);
            if point[dim] + 1 < *size as usize {
                point[dim] += 1;
                moving.for_each(|(offset, strides)| *offset += strides[dim]);
                continue 'points;
            }
            moving.for_each(|(offset, strides)| *offset -= strides[dim] * point[dim]);
            point[dim] = 0;
        }
        return;
    }
}

fn stride_in(axes: &[(Axis, u64)], axis: &Axis) -> usize {
    let Some(position) = axes.iter().position(|(name, _)| name == axis) else { return 0 };
    axes[position + 1..].iter().fold(1, |stride, (_, size)| stride.saturating_mul(*size as usize))
}

/// The sizes in a port's order, and the strides that this order gives the axes of `shape`.
fn host_layout(port: &Port, shape: &Shape) -> (Vec<u64>, Strides) {
    let sized = |(axis, _): &(Axis, _)| (axis.clone(), shape.size(axis).unwrap_or(1));
    let axes: Vec<(Axis, u64)> = port.axes.iter().map(sized).collect();
    let strides = shape.names().map(|axis| stride_in(&axes, axis)).collect();
    (axes.iter().map(|(_, size)| *size).collect(), strides)
}

/// Zeros on behalf of a tensor, or a refusal if the machine has no room for them.
pub fn zeroed<T: Clone + Default>(count: u64, ty: &TensorType) -> Result<Vec<T>, String> {
    let bytes = count.saturating_mul(size_of::<T>() as u64);
    let mut zeros = Vec::new();
    if !axloom_core::memory::has_room(bytes) || zeros.try_reserve_exact(count as usize).is_err() {
        return Err(format!(
            "the reference interpreter needs {bytes} bytes for a tensor {ty}, which is more \
             memory than this machine has free"
        ));
    }
    zeros.resize(count as usize, T::default());
    Ok(zeros)
}
