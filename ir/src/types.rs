//! The types of tensors.

use axloom_core::DType;
use smallvec::SmallVec;
use std::fmt;
use std::sync::Arc;

/// An axis name. One that a helper is mapped over is hidden behind a suffix, as in `x'1`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Axis(Arc<str>);

impl Axis {
    pub fn new(name: &str) -> Axis {
        Axis(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether a gradient has made it, to store a loop's steps along.
    pub fn is_of_copies(&self) -> bool {
        self.0.starts_with("step'v") || self.0.starts_with("slot'v")
    }

    /// The name as the user wrote it, without a suffix.
    pub fn written(&self) -> &str {
        self.0.split('\'').next().unwrap_or_default()
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub type Axes = SmallVec<[Axis; 2]>;

/// A set of axes with their sizes, kept sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape(SmallVec<[(Axis, u64); 4]>);

impl Shape {
    pub fn axes(&self) -> &[(Axis, u64)] {
        &self.0
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &Axis> {
        self.0.iter().map(|(axis, _)| axis)
    }

    pub fn rank(&self) -> usize {
        self.0.len()
    }

    pub fn position(&self, axis: &Axis) -> Option<usize> {
        self.names().position(|name| name == axis)
    }

    pub fn has(&self, axis: &Axis) -> bool {
        self.position(axis).is_some()
    }

    pub fn size(&self, axis: &Axis) -> Option<u64> {
        self.position(axis).map(|position| self.0[position].1)
    }

    /// The number of elements, saturating.
    pub fn elements(&self) -> u64 {
        self.0.iter().fold(1, |count, (_, size)| count.saturating_mul(*size))
    }

    /// Adds an axis, or gives it a new size.
    pub fn set(&mut self, axis: Axis, size: u64) {
        match self.0.binary_search_by(|(name, _)| name.cmp(&axis)) {
            Ok(position) => self.0[position].1 = size,
            Err(position) => self.0.insert(position, (axis, size)),
        }
    }

    /// Takes an axis out, and gives its size.
    pub fn remove(&mut self, axis: &Axis) -> Option<u64> {
        self.position(axis).map(|position| self.0.remove(position).1)
    }

    /// The axes of both, or the message for one whose sizes differ.
    pub fn union(&self, other: &Shape) -> Result<Shape, String> {
        let mut both = self.clone();
        for (axis, size) in other.axes() {
            match self.size(axis) {
                Some(own) if own != *size => {
                    let name = axis.written();
                    return Err(format!(
                        "axis `{name}` has size {own} in one operand and {size} in another"
                    ));
                }
                _ => both.set(axis.clone(), *size),
            }
        }
        Ok(both)
    }
}

impl FromIterator<(Axis, u64)> for Shape {
    fn from_iter<I: IntoIterator<Item = (Axis, u64)>>(axes: I) -> Shape {
        let mut shape = Shape::default();
        axes.into_iter().for_each(|(axis, size)| shape.set(axis, size));
        shape
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TensorType {
    pub dtype: DType,
    pub shape: Shape,
}

/// The types of the outputs of a node.
pub type Types = SmallVec<[TensorType; 1]>;

impl TensorType {
    pub fn scalar(dtype: DType) -> TensorType {
        TensorType { dtype, shape: Shape::default() }
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes: Vec<String> =
            self.shape.axes().iter().map(|(axis, size)| format!("{axis}: {size}")).collect();
        write!(f, "{}[{}]", self.dtype, axes.join(", "))
    }
}
