//! The memory that we share with Python's objects.

use crate::error::{Result, refusal};
use crate::process::Threaded;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use std::ffi::c_int;
use std::slice;

/// The bytes of a dense, row-major buffer, which its owner can't free while this lives.
pub struct Buffer(PyUntypedBuffer);

impl Buffer {
    pub fn of(object: &Bound<'_, PyAny>) -> Result<Buffer> {
        let buffer = PyUntypedBuffer::get(object)?;
        if buffer.is_c_contiguous() {
            Ok(Buffer(buffer))
        } else {
            Err(refusal("a buffer has gaps"))
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is dense and stays exported. As with NumPy's own functions, the caller
            // must not write to it meanwhile, and we only copy from it.
            length => unsafe { slice::from_raw_parts(self.0.buf_ptr().cast(), length) },
        }
    }

    /// For an array that the package has just made.
    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        match self.0.len_bytes() {
            _ if self.0.readonly() => Err(refusal("a buffer is read-only")),
            0 => Ok(&mut []),
            // SAFETY: the buffer is dense, writable and stays exported, and no other code has seen it yet.
            length => Ok(unsafe { slice::from_raw_parts_mut(self.0.buf_ptr().cast(), length) }),
        }
    }
}

/// One block of an array on the host, as a read-only buffer. It counts as a clone, so donation spares it.
#[pyclass(frozen)]
pub struct BlockBytes {
    pub array: Threaded<axloom_runtime::Array>,
    pub nth: usize,
}

#[pymethods]
impl BlockBytes {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let BlockBytes { array, nth } = this.get();
        let (_, bytes) = array.to_read().blocks().nth(*nth).expect("the array has that block");
        let (start, length) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as isize);
        // SAFETY: Python gives a view to fill. That holds this object, whose bytes never change or move.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, length, 1, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

/// DLPack's `DLTensor`, as far as its dtype's code.
#[repr(C)]
struct DlTensor {
    _data: *mut u8,
    _device: [i32; 2],
    _ndim: i32,
    code: u8,
}

/// Changes the code of an unused DLPack capsule's dtype, if it is `old`. NumPy knows no bfloat16, so that passes as uint16.
#[pyfunction]
pub fn relabel_dlpack(capsule: &Bound<'_, PyCapsule>, old: u8, new: u8) -> PyResult<bool> {
    // A version, a context, a deleter and flags come first in the newer form.
    let (name, offset) = match capsule.is_valid_checked(Some(c"dltensor")) {
        true => (c"dltensor", 0),
        false => (c"dltensor_versioned", 32),
    };
    let start = capsule.pointer_checked(Some(name))?;
    // SAFETY: by its name the capsule holds a tensor there, whose description is its consumer's alone.
    let code = unsafe { &mut start.byte_add(offset).cast::<DlTensor>().as_mut().code };
    let is_meant = *code == old;
    *code = if is_meant { new } else { *code };
    Ok(is_meant)
}
