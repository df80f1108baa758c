//! Reads a tensor in a file into an array, through buffers of bounded size.

use crate::element::Stored;
use crate::file_error;
use crate::header::Header;
use crate::npz::Member;
use crate::region::Region;
use crate::transfer::Transfer;
use axloom_core::{DType, HostTensor};
use axloom_runtime::{Array, ArrayType, Error, Mesh, Result, check_fits};
use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Fills a buffer from an offset in an array's bytes.
type ReadAt<'a> = dyn FnMut(&mut [u8], u64) -> Result<(), String> + 'a;

/// A tensor in an open file, which holds all of it.
#[derive(Debug)]
pub struct NpyReader {
    /// What messages call it.
    source: String,
    /// The files that it was found through, which no output may replace.
    pub(crate) files: Vec<PathBuf>,
    contents: Contents,
    header: Header,
    dtype: DType,
}

#[derive(Debug)]
pub(super) enum Contents {
    Plain(Arc<File>),
    Zipped(Member),
    /// Where each of some parts starts, and the bytes of one.
    Stacked(Vec<(Arc<File>, u64)>, u64),
}

impl NpyReader {
    pub(super) fn new(
        source: String,
        contents: Contents,
        header: Header,
        dtype: DType,
    ) -> Result<Self> {
        header.element.check_converts_to(dtype).map_err(|why| cannot_read(&source, &why))?;
        Ok(NpyReader { source, files: Vec::new(), contents, header, dtype })
    }

    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[u64] {
        &self.header.shape
    }

    /// Refuses a file that doesn't have one dimension for each of these axes.
    pub fn check_rank(&self, axes: &[impl AsRef<str>]) -> Result<()> {
        let (shape, rank) = (self.shape(), self.shape().len());
        if rank == axes.len() {
            return Ok(());
        }
        let names: Vec<&str> = axes.iter().map(AsRef::as_ref).collect();
        let wanted = format!("{}[{}] has rank {}", self.dtype, names.join(", "), names.len());
        Err(cannot_read(
            &self.source,
            &format!("its shape {shape:?} has rank {rank}, and {wanted}"),
        ))
    }

    /// Refuses a change of kind, for a caller that has no way to show a note.
    pub fn check_kind(&self) -> Result<()> {
        let (held, dtype) = (self.header.element, self.dtype);
        if held.level() == Stored::native(dtype).level() {
            return Ok(());
        }
        let remedy = "only widths are converted, so load it as it is or save it with `astype`";
        Err(cannot_read(
            &self.source,
            &format!("it holds {held}, where {dtype} is wanted; {remedy}"),
        ))
    }

    fn check_type(&self, ty: &ArrayType) -> Result<()> {
        self.check_rank(&ty.axes)?;
        if ty.dtype == self.dtype && ty.shape() == self.shape() {
            return Ok(());
        }
        let (shape, wanted) = (self.shape(), ty.spell());
        Err(cannot_read(&self.source, &format!("its shape is {shape:?}, where {wanted} is wanted")))
    }

    /// Says so if the elements are converted from another dtype.
    pub fn note(&self) -> Option<String> {
        let (path, element, dtype) = (&self.source, self.header.element, self.dtype);
        (!element.is(dtype)).then(|| format!("{path} holds {element}, which is read as {dtype}"))
    }

    /// The file as an array of a type whose axes are in the file's order.
    pub fn to_array(&self, mesh: &Mesh, ty: ArrayType) -> Result<Array> {
        let (ranks, doing) = (mesh.ranks(), format!("reading {}", ty.spell()));
        ranks.agree(&doing, self.check_type(&ty))?;
        let array = Array::from_all_blocks(mesh, ty.clone(), |blocks| {
            let transfer = match self.contents {
                Contents::Plain(_) | Contents::Stacked(..) => Transfer::of(&self.header, mesh, &ty),
                Contents::Zipped(_) => Transfer::whole(&self.header, self.dtype.bytes()),
            };
            if transfer.is_collective() {
                // Each host may have a copy of its own, and the copies must be laid out alike.
                let Header { element, fortran_order, .. } = self.header;
                let order = if fortran_order { "Fortran" } else { "C" };
                ranks.agree(&format!("{doing} from {element} in {order} order"), Ok(()))?;
            }
            let blocks =
                blocks.iter_mut().map(|(it, to)| (Region::row_major(&it.ranges), &mut **to));
            self.fill(&transfer, &mut Vec::from_iter(blocks))
        });
        ranks.conclude(&doing, array)
    }

    pub fn to_host(&self) -> Result<HostTensor> {
        let (dtype, shape) = (self.dtype(), self.shape().to_vec());
        let whole = Region::row_major(&Vec::from_iter(shape.iter().map(|&size| 0..size)));
        let length = whole.elements() * dtype.bytes();
        check_fits(length as u128, || format!("the elements of {dtype}{shape:?}"))?;
        let mut bytes = vec![0; length];
        self.fill(&Transfer::whole(&self.header, dtype.bytes()), &mut [(whole, &mut bytes)])?;
        Ok(HostTensor { dtype, shape, bytes })
    }

    fn fill(&self, transfer: &Transfer, blocks: &mut [(Region, &mut [u8])]) -> Result<()> {
        let (element, mut stored) = (self.header.element, Vec::new());
        let mut read_with = |read_at: &mut ReadAt| {
            transfer.read(blocks, &mut |window, out| {
                if element.is_native(self.dtype) {
                    return read_at(out, self.header.start_of(window));
                }
                stored.resize(window.elements() * element.bytes, 0);
                read_at(&mut stored, self.header.start_of(window))?;
                element.convert(&stored, self.dtype, out)
            })
        };
        let filled = match &self.contents {
            Contents::Plain(file) => {
                read_with(&mut |out, at| file.read_exact_at(out, at).map_err(|why| why.to_string()))
            }
            Contents::Stacked(parts, each) => read_with(&mut |mut out, mut at| {
                while !out.is_empty() {
                    let ((file, start), within) = (&parts[(at / each) as usize], at % each);
                    let piece;
                    (piece, out) = out.split_at_mut(out.len().min((each - within) as usize));
                    file.read_exact_at(piece, start + within).map_err(|why| why.to_string())?;
                    at += piece.len() as u64;
                }
                Ok(())
            }),
            Contents::Zipped(member) => {
                let mut stream = member.stream();
                read_with(&mut |out, at| stream.read_at(out, at)).and_then(|()| stream.finish())
            }
        };
        filled.map_err(|why| cannot_read(&self.source, &why))
    }
}

/// A file and its length.
pub(super) fn open_regular(path: &Path) -> Result<(File, u64), String> {
    // Opening a pipe would wait for a writer.
    if !std::fs::metadata(path).map_err(|error| error.to_string())?.is_file() {
        return Err("it is not a regular file".to_owned());
    }
    let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
    opened.map(|(length, file)| (file, length)).map_err(|error| error.to_string())
}

pub(super) fn cannot_read(source: impl Display, cause: &str) -> Error {
    file_error(format!("cannot read {source}: {cause}"))
}
