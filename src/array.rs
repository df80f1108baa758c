//! Typed arrays, which stay on their devices between calls.

use crate::element::{self, Element};
use crate::placement::Placement;
use crate::{AnyArray, Block, BlockMut, Error, ErrorKind, Mesh, Result};
use axloom_io::NpyReader;
use ndarray::{ArrayD, AsArray, Dimension, Slice};
use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

/// The most elements that `Display` shows in full, and how many it shows of a larger array.
const SHOWN_IN_FULL: u64 = 256;
const SHOWN_OF_MORE: usize = 4;

/// A tensor with named axes, in blocks on the devices of a [`Mesh`].
///
/// Its elements never change, and a clone shares them. Donating an array that has a clone costs a
/// copy.
///
/// # Axes
///
/// Methods take axes as a signature writes them, in memory order: `"x @ a, y @ (b, c), z"` splits
/// `x` over the mesh axis `a`, splits `y` over `b` and then `c`, and leaves `z` whole. The array is
/// replicated along the other mesh axes. An axis that is named like a mesh axis lies along it.
///
/// A call matches axes by name. It reshards an argument whose order or placement isn't that of the
/// signature.
#[derive(Clone)]
pub struct Array<T> {
    pub(crate) any: AnyArray,
    element: PhantomData<T>,
}

impl<T: Element> Array<T> {
    pub(crate) fn new(mesh: &Mesh, untyped: axloom_runtime::Array) -> Array<T> {
        assert_eq!(untyped.dtype(), T::DTYPE);
        Array { any: AnyArray::new(mesh, untyped), element: PhantomData }
    }

    /// Copies a whole array onto the mesh. `data` is a reference to an ndarray, a view or a slice.
    ///
    /// # Errors
    /// If `axes` is malformed or doesn't have the rank of `data`, or memory runs out.
    pub fn from_ndarray<'a, D: Dimension>(
        mesh: &Mesh,
        axes: &str,
        data: impl AsArray<'a, T, D>,
    ) -> Result<Array<T>> {
        let data = data.into().into_dyn();
        Array::from_blocks(mesh, axes, data.shape(), |mut block| {
            let part = data.slice_each_axis(|it| Slice::from(block.ranges[it.axis.0].clone()));
            block.view.assign(&part);
        })
    }

    /// Has `fill` write each block of this process, so the whole array is never in one place.
    /// Devices that hold the same positions must get the same values.
    ///
    /// ```
    /// # use axloom::{Array, Mesh};
    /// let mesh = Mesh::new([("a", 2)])?;
    /// let ramp = Array::<f64>::from_blocks(&mesh, "x @ a", &[5], |mut block| {
    ///     for (cell, x) in block.view.iter_mut().zip(block.ranges[0].clone()) {
    ///         *cell = x as f64;
    ///     }
    /// })?;
    /// let sums: Vec<f64> = ramp.blocks().map(|block| block.view.sum()).collect();
    /// assert_eq!(sums, [0. + 1., 2. + 3. + 4.]);
    /// # Ok::<(), axloom::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axes` is malformed or doesn't have the rank of `shape`, or memory runs out.
    pub fn from_blocks(
        mesh: &Mesh,
        axes: &str,
        shape: &[usize],
        mut fill: impl FnMut(BlockMut<'_, T>),
    ) -> Result<Array<T>> {
        let shape: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
        let ty = Placement::parse(axes, mesh.shape())?.with_shape(T::DTYPE, &shape)?;
        let untyped = axloom_runtime::Array::from_blocks(mesh.runtime(), ty, |block, bytes| {
            fill(BlockMut::new(block, bytes));
            Ok(())
        });
        Ok(Array::new(mesh, untyped.map_err(Error::of)?))
    }

    /// An array with no axes.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn from_scalar(mesh: &Mesh, value: T) -> Result<Array<T>> {
        Array::from_blocks(mesh, "", &[], |mut block| block.view.fill(value))
    }

    /// Reads a `.npy` file, of which each device takes only its own block. `axes` names the file's
    /// dimensions. Numbers of `T`'s kind, such as `float64` for `f32`, are converted.
    ///
    /// `data.npz:rho` is the array `rho` in an `.npz` file.
    ///
    /// # Errors
    /// If the file is missing or damaged, has another rank or kind, or holds a value that doesn't
    /// fit `T`.
    pub fn load(mesh: &Mesh, axes: &str, path: impl AsRef<Path>) -> Result<Array<T>> {
        let placement = Placement::parse(axes, mesh.shape())?;
        Array::from_file(mesh, placement, NpyReader::open(path.as_ref(), T::DTYPE))
    }

    /// Fails on all ranks if the file is unfit on one.
    pub(crate) fn from_file(
        mesh: &Mesh,
        placement: Placement,
        opened: axloom_runtime::Result<NpyReader>,
    ) -> Result<Self> {
        AnyArray::from_file(mesh, T::DTYPE, placement, opened)?.downcast()
    }

    /// Writes a `.npy` file, with its dimensions in the order of [`Array::axes`].
    ///
    /// # Errors
    /// If the file can't be written. Whatever had its name is then left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.any.save(path)
    }

    /// Gathers the whole array, with its dimensions in the order of [`Array::axes`].
    ///
    /// # Errors
    /// If there is no room for the copy.
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        let count = self.any.untyped.ty().elements();
        if !axloom_core::memory::has_room(count * size_of::<T>() as u64) {
            let why = format!("out of memory: there is no room for a copy of {self:?}");
            return Err(Error::new(ErrorKind::Resources, why));
        }
        let mut elements = vec![T::default(); count as usize];
        element::read_into(&self.any.untyped, &mut elements).map_err(Error::of)?;
        Ok(ArrayD::from_shape_vec(self.shape(), elements).expect("the count is the shape's"))
    }

    /// The value of an array with no axes.
    ///
    /// # Errors
    /// If it has axes.
    pub fn to_scalar(&self) -> Result<T> {
        if !self.any.untyped.axes().is_empty() {
            return Err(Error::argument(format!("{self:?} has axes, so it is not a scalar")));
        }
        let mut value = [T::default()];
        element::read_into(&self.any.untyped, &mut value).map_err(Error::of)?;
        Ok(value[0])
    }

    /// The block of each device in this process, with no copy. On GPUs the first call copies the
    /// blocks to the host, where they stay as long as the array.
    ///
    /// # Panics
    /// If that copy fails, which [`Array::to_ndarray`] reports as an error.
    pub fn blocks(&self) -> impl Iterator<Item = Block<'_, T>> {
        self.any.untyped.blocks().map(|(block, bytes)| Block::new(&block, bytes))
    }

    /// The mesh that it is on.
    pub fn mesh(&self) -> &Mesh {
        self.any.mesh()
    }

    /// The names of its axes, in memory order.
    pub fn axes(&self) -> Vec<&str> {
        self.any.axes()
    }

    /// The sizes of its axes, in memory order.
    pub fn shape(&self) -> Vec<usize> {
        self.any.shape()
    }

    /// The size of an axis, if it has one of that name.
    pub fn size(&self, axis: &str) -> Option<usize> {
        self.any.size(axis)
    }

    /// Its axes with their placement, as the other methods take them: `x @ a, y`. Mesh axes of
    /// size 1 split nothing, and are left out.
    pub fn placement(&self) -> String {
        self.any.placement()
    }

    /// Renames axes, from the first name of each pair to the second, all at once. No data moves.
    ///
    /// # Errors
    /// If it lacks one of the axes, or two would have the same name.
    pub fn rename<'a>(self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        Ok(Array { any: self.any.rename(pairs)?, ..self })
    }

    /// The same values in another axis order or placement. It needs no compiler.
    ///
    /// # Errors
    /// If `axes` is malformed or doesn't have the array's names, or memory runs out.
    pub fn reshard(&self, axes: &str) -> Result<Array<T>> {
        self.any.reshard(axes)?.downcast()
    }

    pub(crate) fn reshard_to(&self, placement: Placement) -> Result<Array<T>> {
        self.any.reshard_to(placement)?.downcast()
    }
}

/// Its type, placement and mesh.
impl<T> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.any.untyped.fmt(f)
    }
}

/// Its type, placement and mesh, then its elements, or the first few of a large array.
impl<T: Element> fmt::Display for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{self:?}")?;
        // One rank may print alone, so this must not gather from the others.
        let count = self.any.untyped.ty().elements();
        let is_here = self.mesh().runtime().ranks().count() == 1
            || self.any.untyped.layout().shardings.iter().all(|sharding| sharding.is_whole());
        let small = count <= SHOWN_IN_FULL && is_here;
        if let Some(Ok(whole)) = small.then(|| self.to_ndarray()) {
            return fmt::Display::fmt(&whole, f);
        }
        let Some(block) = self.blocks().find(|block| !block.view.is_empty()) else { return Ok(()) };
        write!(f, "device {} holds {:?}: [", block.device, block.ranges)?;
        for element in block.view.iter().take(SHOWN_OF_MORE) {
            fmt::Display::fmt(element, f)?;
            f.write_str(", ")?;
        }
        f.write_str("…]")
    }
}

/// What a parameter with no axes takes: a plain `T`, or an [`Array<T>`] that has no axes. No other
/// type can implement it.
pub trait Scalar<T: Element>: IntoArray<T> {}

pub trait IntoArray<T> {
    #[doc(hidden)]
    fn into_array(self, mesh: &Mesh) -> Result<Array<T>>;
}

impl<T: Element> Scalar<T> for T {}
impl<T: Element> IntoArray<T> for T {
    fn into_array(self, mesh: &Mesh) -> Result<Array<T>> {
        Array::from_scalar(mesh, self)
    }
}

impl<T: Element> Scalar<T> for Array<T> {}
impl<T: Element> IntoArray<T> for Array<T> {
    fn into_array(self, _: &Mesh) -> Result<Array<T>> {
        Ok(self)
    }
}

impl<T: Element> Scalar<T> for &Array<T> {}
impl<T: Element> IntoArray<T> for &Array<T> {
    fn into_array(self, _: &Mesh) -> Result<Array<T>> {
        Ok(self.clone())
    }
}
