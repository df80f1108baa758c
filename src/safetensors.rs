//! Files of named tensors.

use crate::placement::Placement;
use crate::{Array, Element, Error, Mesh, Result};
use axloom_io::Staging;
use std::fmt;
use std::path::Path;

/// An open safetensors file. Each device reads and writes only its own block of a tensor.
///
/// ```
/// # use axloom::{Array, Mesh, Safetensors};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// let mesh = Mesh::new([("a", 2)])?;
/// let bias = Array::from_ndarray(&mesh, "f @ a", &[1f32, 2., 3.])?;
/// Safetensors::save(&path, &[("bias", &bias)])?;
///
/// let again: Array<f32> = Safetensors::open(&path)?.load(&mesh, "bias", "f @ a")?;
/// assert_eq!(again.to_ndarray()?, bias.to_ndarray()?);
/// # Ok::<(), axloom::Error>(())
/// ```
pub struct Safetensors(axloom_io::Safetensors);

impl Safetensors {
    /// Reads a file's header, and none of its tensors. A path that ends in `.json` is the index of
    /// a sharded checkpoint, such as `model.safetensors.index.json`.
    ///
    /// # Errors
    /// If the file is missing, or its tensors don't fill it exactly as its header says.
    pub fn open(path: impl AsRef<Path>) -> Result<Safetensors> {
        axloom_io::Safetensors::open(path.as_ref()).map(Safetensors).map_err(Error::of)
    }

    /// Writes arrays and structs under their names. A struct's fields are named `NAME.FIELD`.
    ///
    /// # Errors
    /// If a name is used twice, an array is `cf64`, which the format lacks, or the file can't be
    /// written. Whatever had its name is then left as it was.
    pub fn save(path: impl AsRef<Path>, items: &[(&str, &dyn Tensors)]) -> Result<()> {
        let mut all = Named(Vec::new());
        items.iter().try_for_each(|(name, item)| item.list(name, &mut all))?;
        let mut staging = Staging::default();
        // What is on a mesh of several processes must be written by all of them.
        let ranks = all.0.iter().map(|(_, array)| array.mesh().ranks());
        let ranks = ranks.max_by_key(|ranks| ranks.count()).cloned().unwrap_or_default();
        axloom_io::save_safetensors(&ranks, &mut staging, path.as_ref(), &all.0)
            .map_err(Error::of)?;
        axloom_io::commit(&ranks, staging).map_err(Error::of)
    }

    /// The names of its tensors, sorted.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.names()
    }

    /// The shape of a tensor, if it has one of that name.
    pub fn shape(&self, name: &str) -> Option<Vec<usize>> {
        self.0.shape(name).map(|shape| shape.iter().map(|&size| size as usize).collect())
    }

    /// Reads an array or a struct. Numbers of the wanted kind, such as `F16` or `BF16` for `f32`,
    /// are converted.
    ///
    /// For an array, `axes` names the tensor's dimensions. A struct's fields are the tensors
    /// `NAME.FIELD` (just `FIELD` if `name` is empty), with their dimensions in the declared order;
    /// `axes` then lists only those to split, in whichever fields have them. Where the file has no
    /// `layers.up` but `layers.0.up`, `layers.1.up` and so on, those are stacked along a first dimension.
    ///
    /// # Errors
    /// If a tensor is missing, has another rank or kind, or holds a value that doesn't fit.
    pub fn load<T: Tensors>(&self, mesh: &Mesh, name: &str, axes: &str) -> Result<T> {
        T::read(self, mesh, name, axes)
    }

    /// Reads a tensor's row-major elements in another shape, as when one of its dimensions holds
    /// all the heads of an attention layer.
    ///
    /// # Errors
    /// As for [`Safetensors::load`], and if `shape` has another number of elements.
    pub fn load_reshaped<T: Element>(
        &self,
        mesh: &Mesh,
        name: &str,
        axes: &str,
        shape: &[usize],
    ) -> Result<Array<T>> {
        let shape: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
        self.array(mesh, name, Placement::parse(axes, mesh.shape())?, Some(&shape))
    }

    fn array<T: Element>(
        &self,
        mesh: &Mesh,
        name: &str,
        placement: Placement,
        shape: Option<&[u64]>,
    ) -> Result<Array<T>> {
        Array::from_file(mesh, placement, self.0.tensor(name, T::DTYPE, shape))
    }
}

impl fmt::Debug for Safetensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Safetensors").field(&self.0.path()).finish()
    }
}

/// What a [`Safetensors`] file holds under one name: an [`Array`], or a struct of
/// [`program!`](crate::program). It is not for other types to implement.
pub trait Tensors {
    #[doc(hidden)]
    fn list(&self, name: &str, all: &mut Named) -> Result<()>;

    #[doc(hidden)]
    fn read(file: &Safetensors, mesh: &Mesh, name: &str, axes: &str) -> Result<Self>
    where
        Self: Sized;
}

impl<T: Element> Tensors for Array<T> {
    fn list(&self, name: &str, all: &mut Named) -> Result<()> {
        all.0.push((name.to_owned(), self.any.untyped.clone()));
        Ok(())
    }

    fn read(file: &Safetensors, mesh: &Mesh, name: &str, axes: &str) -> Result<Self> {
        file.array(mesh, name, Placement::parse(axes, mesh.shape())?, None)
    }
}

/// Arrays on their way into a file.
pub struct Named(Vec<(String, axloom_runtime::Array)>);

impl Named {
    /// Adds a struct's field. The file has no axis names, so it gets the declared order.
    pub fn field<T: Element>(
        &mut self,
        of: &str,
        field: &str,
        axes: &[&str],
        array: &Array<T>,
    ) -> Result<()> {
        let name = field_name(of, field);
        if array.axes() == axes {
            return array.list(&name, self);
        }
        let mesh = array.mesh().shape();
        let ordered = Placement::parse(&array.placement(), mesh)?.applied_to(axes, mesh);
        let ordered = array.reshard_to(ordered).map_err(|why| {
            let axes = axes.join(", ");
            Error::new(why.kind(), format!("{name:?} is declared with the axes [{axes}]: {why}"))
        });
        ordered?.list(&name, self)
    }
}

/// A struct on its way out of a file.
pub struct Fields<'a> {
    file: &'a Safetensors,
    mesh: &'a Mesh,
    name: &'a str,
    splits: Placement,
}

impl<'a> Fields<'a> {
    /// `declared` has the axes of all the struct's fields.
    pub fn new(
        file: &'a Safetensors,
        mesh: &'a Mesh,
        name: &'a str,
        axes: &str,
        declared: &[&str],
    ) -> Result<Fields<'a>> {
        let splits = Placement::parse(axes, mesh.shape())?;
        for (position, axis) in splits.names().enumerate() {
            if !declared.contains(&axis) {
                return Err(Error::argument(format!("no field of {name:?} has an axis `{axis}`")));
            }
            if splits.names().take(position).any(|earlier| earlier == axis) {
                return Err(Error::argument(format!("in the axes {axes:?}: `{axis}` comes twice")));
            }
        }
        Ok(Fields { file, mesh, name, splits })
    }

    /// One field, whose dimensions in the file are `axes`.
    pub fn read<T: Element>(&self, field: &str, axes: &[&str]) -> Result<Array<T>> {
        let placement = self.splits.applied_to(axes, self.mesh.shape());
        self.file.array(self.mesh, &field_name(self.name, field), placement, None)
    }
}

fn field_name(of: &str, field: &str) -> String {
    if of.is_empty() { field.to_owned() } else { format!("{of}.{field}") }
}
