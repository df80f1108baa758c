//! Arrays whose dtype is known only at run time.

use crate::placement::{self, Placement};
use crate::{Array, Element, Error, Mesh, Result};
use axloom_core::DType;
use axloom_io::{NpyReader, Staging};
use std::fmt;
use std::path::Path;

/// An [`Array`] of any dtype, as a program that is loaded at run time takes and gives them.
///
/// `into` makes one from an [`Array`], and [`AnyArray::downcast`] goes back. Neither copies. Its other
/// methods are those of [`Array`] that need no element type.
#[derive(Clone)]
pub struct AnyArray {
    mesh: Mesh,
    pub(crate) untyped: axloom_runtime::Array,
}

impl AnyArray {
    pub(crate) fn new(mesh: &Mesh, untyped: axloom_runtime::Array) -> AnyArray {
        AnyArray { mesh: mesh.clone(), untyped }
    }

    /// As [`Array::load`], for a dtype as programs spell it, such as `f32`.
    ///
    /// # Errors
    /// As for that, and if there is no such dtype.
    pub fn load(mesh: &Mesh, dtype: &str, axes: &str, path: impl AsRef<Path>) -> Result<AnyArray> {
        let dtype = DType::from_name(dtype).ok_or_else(|| {
            let known = DType::ALL.map(DType::name).join(", ");
            Error::argument(format!("there is no dtype `{dtype}`; the dtypes are {known}"))
        })?;
        let placement = Placement::parse(axes, mesh.shape())?;
        AnyArray::from_file(mesh, dtype, placement, NpyReader::open(path.as_ref(), dtype))
    }

    /// Fails on all ranks if the file is unfit on one.
    pub(crate) fn from_file(
        mesh: &Mesh,
        dtype: DType,
        placement: Placement,
        opened: axloom_runtime::Result<NpyReader>,
    ) -> Result<AnyArray> {
        let names: Vec<_> = placement.names().collect();
        let checked =
            opened.and_then(|file| file.check_kind().and(file.check_rank(&names)).map(|()| file));
        let file = mesh.runtime().ranks().agree("opening a file", checked).map_err(Error::of)?;
        let ty = placement.with_shape(dtype, file.shape())?;
        Ok(AnyArray::new(mesh, file.to_array(mesh.runtime(), ty).map_err(Error::of)?))
    }

    /// Its dtype as programs spell it, such as `f32` or `cf64`.
    pub fn dtype(&self) -> &'static str {
        self.untyped.dtype().name()
    }

    /// The same array with its element type. Both share the elements.
    ///
    /// # Errors
    /// If it has another dtype.
    pub fn downcast<T: Element>(&self) -> Result<Array<T>> {
        match self.untyped.dtype() == T::DTYPE {
            true => Ok(Array::new(&self.mesh, self.untyped.clone())),
            false => Err(Error::argument(format!("{self:?} doesn't hold {}", T::DTYPE))),
        }
    }

    /// As [`Array::save`].
    ///
    /// # Errors
    /// If the file can't be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut staging = Staging::default();
        axloom_io::save_array(&mut staging, path.as_ref(), &self.untyped).map_err(Error::of)?;
        axloom_io::commit(self.mesh.runtime().ranks(), staging).map_err(Error::of)
    }

    /// As [`Array::mesh`].
    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// As [`Array::axes`].
    pub fn axes(&self) -> Vec<&str> {
        self.untyped.axes().iter().map(String::as_str).collect()
    }

    /// As [`Array::shape`].
    pub fn shape(&self) -> Vec<usize> {
        self.untyped.shape().into_iter().map(|size| size as usize).collect()
    }

    /// As [`Array::size`].
    pub fn size(&self, axis: &str) -> Option<usize> {
        let ty = self.untyped.ty();
        ty.position(axis).map(|position| ty.layout.shardings[position].size as usize)
    }

    /// As [`Array::placement`].
    pub fn placement(&self) -> String {
        placement::spell(self.untyped.ty(), self.mesh.shape())
    }

    /// As [`Array::rename`].
    ///
    /// # Errors
    /// If it lacks one of the axes, or two would have the same name.
    pub fn rename<'a>(
        self,
        pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<AnyArray> {
        let mut names: Vec<Option<&str>> = vec![None; self.untyped.axes().len()];
        for (from, to) in pairs {
            let to = placement::check_name(to).map_err(Error::argument)?;
            let position = self.untyped.ty().position(from).ok_or_else(|| self.lacks(from))?;
            if names[position].replace(to).is_some() {
                return Err(Error::argument(format!("axis `{from}` is renamed twice")));
            }
        }
        let names = names.into_iter().zip(self.axes()).map(|(new, old)| new.unwrap_or(old).into());
        let names = names.collect();
        Ok(AnyArray { untyped: self.untyped.rename(names).map_err(Error::of)?, ..self })
    }

    /// As [`Array::reshard`].
    ///
    /// # Errors
    /// If `axes` is malformed or doesn't have the array's names, or memory runs out.
    pub fn reshard(&self, axes: &str) -> Result<AnyArray> {
        self.reshard_to(Placement::parse(axes, self.mesh.shape())?)
    }

    pub(crate) fn reshard_to(&self, placement: Placement) -> Result<AnyArray> {
        let size = |axis| self.size(axis).map(|size| size as u64).ok_or_else(|| self.lacks(axis));
        let shape = placement.names().map(size).collect::<Result<Vec<_>>>()?;
        let untyped = self.untyped.reshard(placement.with_shape(self.untyped.dtype(), &shape)?);
        Ok(AnyArray::new(&self.mesh, untyped.map_err(Error::of)?))
    }

    fn lacks(&self, axis: &str) -> Error {
        Error::argument(format!("{self:?} has no axis `{axis}`"))
    }
}

impl<T: Element> From<Array<T>> for AnyArray {
    fn from(array: Array<T>) -> AnyArray {
        array.any
    }
}

/// Its type, placement and mesh.
impl fmt::Debug for AnyArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.untyped.fmt(f)
    }
}
