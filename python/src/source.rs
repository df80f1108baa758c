//! Data on their way from Python to the devices, converted as the command line converts files and numbers.

use crate::error::{Result, refusal};
use crate::host;
use crate::memory::Buffer;
use crate::process;
use axloom::{AnyArray, binding};
use axloom_core::{DType, Number};
use axloom_io::Stored;
use axloom_runtime::{self as runtime, ArrayType, Block, in_chunks};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyTuple};

/// Names what is being converted, for a message.
pub type Subject<'a> = &'a (dyn Fn() -> String + Sync);

pub enum Source {
    /// The bytes of a number, already in its dtype.
    Number([u8; 16]),
    /// A whole array in row-major order.
    Dense { shape: Vec<u64>, stored: Stored, buffer: Buffer },
    /// An object whose `pieces` reads a block as a series of dense arrays.
    Sliced { shape: Vec<u64>, reader: Py<PyAny> },
}

impl Source {
    /// Takes a number, or what `axloom._sources` makes of anything else.
    pub fn of(object: &Bound<'_, PyAny>, dtype: DType, subject: Subject) -> Result<Source> {
        if let Ok(parts) = object.cast::<PyTuple>() {
            let (stored, buffer) = dense(parts, dtype, subject)?;
            return Ok(Source::Dense { shape: parts.get_item(2)?.extract()?, stored, buffer });
        }
        if object.is_instance_of::<PyFloat>()
            || object.is_instance_of::<PyInt>()
            || object.is_instance_of::<PyComplex>()
        {
            let unfit = || refusal(format!("{}: {object} doesn't fit {dtype}", subject()));
            return number(object, dtype).map(Source::Number).ok_or_else(unfit);
        }
        Ok(Source::Sliced {
            shape: object.getattr("shape")?.extract()?,
            reader: object.clone().unbind(),
        })
    }

    pub fn shape(&self) -> &[u64] {
        match self {
            Source::Number(_) => &[],
            Source::Dense { shape, .. } | Source::Sliced { shape, .. } => shape,
        }
    }

    /// The type must have this shape. The caller doesn't hold the GIL.
    pub fn to_array(
        &self,
        mesh: &axloom::Mesh,
        ty: ArrayType,
        subject: Subject,
    ) -> Result<AnyArray> {
        let dtype = ty.dtype;
        let fill = |block: &Block, to: &mut [u8]| match self {
            Source::Number(bytes) => {
                to.copy_from_slice(&bytes[..dtype.bytes()]);
                Ok(())
            }
            Source::Dense { stored, buffer, .. } => in_chunks(to, |start, mut to| {
                let own =
                    (start / dtype.bytes()) as u64..((start + to.len()) / dtype.bytes()) as u64;
                block.runs_within(own).try_for_each(|run| {
                    let (first, count) = (run.start as usize, (run.end - run.start) as usize);
                    let from = &buffer.bytes()[first * stored.bytes..][..count * stored.bytes];
                    let to =
                        to.split_off_mut(..count * dtype.bytes()).expect("the runs fill the chunk");
                    convert((*stored, from), (dtype, to), subject)
                })
            }),
            Source::Sliced { reader, .. } => {
                host::callback(|py| read_block(reader.bind(py), block, (dtype, to), subject))
            }
        };
        Ok(binding::wrap(
            mesh,
            runtime::Array::from_distinct_blocks(binding::devices(mesh), ty, fill)?,
        ))
    }
}

/// The same array in another dtype.
pub fn converted(array: &AnyArray, dtype: DType, subject: Subject) -> Result<AnyArray> {
    let on_host = binding::untyped(array).on_host()?;
    let stored = check_kind(Stored::native(on_host.dtype()), dtype, subject)?;
    let fill = |block: &Block, to: &mut [u8]| {
        let (_, from) =
            on_host.blocks().find(|(own, _)| own == block).expect("both have one layout");
        convert_in_chunks((stored, from), (dtype, to), subject)
    };
    let (mesh, ty) = (array.mesh(), ArrayType { dtype, ..on_host.ty().clone() });
    Ok(binding::wrap(mesh, runtime::Array::from_distinct_blocks(binding::devices(mesh), ty, fill)?))
}

fn read_block(
    reader: &Bound<'_, PyAny>,
    block: &Block,
    (dtype, mut to): (DType, &mut [u8]),
    subject: Subject,
) -> Result<()> {
    let ranges = Vec::from_iter(block.ranges.iter().map(|range| (range.start, range.end)));
    let mut pieces = reader.call_method1("pieces", (ranges,))?.try_iter()?;
    while let Some(piece) = host::guarded(|| pieces.next()) {
        process::may_go_on()?;
        let (stored, buffer) = dense(&piece?.cast_into().map_err(PyErr::from)?, dtype, subject)?;
        let length = buffer.bytes().len() / stored.bytes * dtype.bytes();
        let to = to.split_off_mut(..length).expect("the reader checks the shape of each piece");
        reader.py().detach(|| convert_in_chunks((stored, buffer.bytes()), (dtype, to), subject))?;
    }
    assert!(to.is_empty(), "the pieces fill the block");
    Ok(())
}

/// The first two parts are NumPy's descriptor of a dtype, and a buffer of such elements.
fn dense(parts: &Bound<'_, PyTuple>, dtype: DType, subject: Subject) -> Result<(Stored, Buffer)> {
    let stored = Stored::parse(parts.get_item(0)?.extract()?);
    let stored = stored.map_err(|why| refusal(format!("{}: {why}", subject())))?;
    Ok((check_kind(stored, dtype, subject)?, Buffer::of(&parts.get_item(1)?)?))
}

fn check_kind(stored: Stored, dtype: DType, subject: Subject) -> Result<Stored> {
    stored.check_converts_to(dtype).map_err(|why| refusal(format!("{}: {why}", subject())))?;
    Ok(stored)
}

fn convert_in_chunks(
    (stored, from): (Stored, &[u8]),
    (dtype, to): (DType, &mut [u8]),
    subject: Subject,
) -> Result<()> {
    let scaled = |bytes: usize| bytes / dtype.bytes() * stored.bytes;
    in_chunks(to, |start, to| {
        convert((stored, &from[scaled(start)..][..scaled(to.len())]), (dtype, to), subject)
    })
}

fn convert(
    (stored, from): (Stored, &[u8]),
    (dtype, to): (DType, &mut [u8]),
    subject: Subject,
) -> Result<()> {
    if stored.is_native(dtype) {
        to.copy_from_slice(from);
        return Ok(());
    }
    stored.convert(from, dtype, to).map_err(|why| refusal(format!("{}: {why}", subject())))
}

/// A float is rounded as it stands, and an integer must be exact in an integer dtype.
fn number(object: &Bound<'_, PyAny>, dtype: DType) -> Option<[u8; 16]> {
    let mut bytes = [0; 16];
    if let Ok(truth) = object.cast::<PyBool>() {
        bytes[0] = u8::from(truth.is_true());
        return (dtype == DType::Bool).then_some(bytes);
    }
    let text = if let Ok(real) = object.cast::<PyFloat>() {
        if dtype.precision().is_some() {
            let to = &mut bytes[..dtype.bytes()];
            return Stored::native(DType::F64)
                .convert(&real.value().to_ne_bytes(), dtype, to)
                .ok()
                .map(|()| bytes);
        }
        // Its shortest digits would name another integer.
        Some(format!("{:.0}", real.value())).filter(|_| real.value().fract() == 0.0)?
    } else if let Ok(complex) = object.cast::<PyComplex>() {
        format!(
            "{:e}{}{:e}j",
            complex.real(),
            if complex.imag().is_sign_negative() { '-' } else { '+' },
            complex.imag().abs()
        )
    } else {
        object.extract::<i128>().map_or_else(|_| object.to_string(), |whole| whole.to_string())
    };
    Some(Number::parse(&text)?.to(dtype)?.to_padded_bytes())
}
