//! Axes as a signature writes them: `x @ a, y @ (b, c), z`.

use crate::{Error, Result};
use axloom_core::{AxisSharding, DType, Layout, MeshAxes, MeshShape};
use axloom_runtime::ArrayType;

/// Axis names in memory order, each with the mesh axes that split it.
pub struct Placement(Vec<(String, MeshAxes)>);

impl Placement {
    pub fn parse(text: &str, mesh: &MeshShape) -> Result<Placement> {
        let mut depth = 0;
        let axes = text.split(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        });
        let axes = axes.filter(|axis| !axis.trim().is_empty()).map(|axis| parse_axis(axis, mesh));
        let axes = axes.collect::<Result<_, String>>();
        axes.map(Placement).map_err(|why| Error::argument(format!("in the axes {text:?}: {why}")))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// Other axes, split as those of the same name are here.
    pub fn applied_to(&self, axes: &[&str], mesh: &MeshShape) -> Placement {
        let placed = |&axis: &&str| {
            let listed = self.0.iter().find(|(name, _)| name == axis);
            listed.cloned().unwrap_or_else(|| unsplit(axis, mesh))
        };
        Placement(axes.iter().map(placed).collect())
    }

    /// The type of an array that has these sizes, in order.
    pub fn with_shape(self, dtype: DType, shape: &[u64]) -> Result<ArrayType> {
        if shape.len() != self.0.len() {
            let names: Vec<&str> = self.names().collect();
            let (names, rank) = (names.join(", "), shape.len());
            return Err(Error::argument(format!(
                "the shape {shape:?} has rank {rank}, and the axes are [{names}]"
            )));
        }
        let sized = self.0.into_iter().zip(shape);
        let (axes, shardings) =
            sized.map(|((name, mesh), &size)| (name, AxisSharding::over(size, mesh))).unzip();
        Ok(ArrayType { dtype, axes, layout: Layout { shardings, partial: None } })
    }
}

/// The text that parses to a type's placement.
pub fn spell(ty: &ArrayType, mesh: &MeshShape) -> String {
    let axes = ty.axes.iter().zip(&ty.layout.shardings).map(|(name, sharding)| {
        match sharding.is_whole() {
            true => name.clone(),
            false => format!("{name} @ {}", mesh.spell(&sharding.mesh)),
        }
    });
    axes.collect::<Vec<_>>().join(", ")
}

/// Refuses what couldn't be read back from a placement.
pub fn check_name(name: &str) -> Result<&str, String> {
    let foreign = |c: char| c.is_whitespace() || (c.is_ascii_punctuation() && c != '_');
    match name.is_empty() || name.contains(foreign) {
        true => Err(format!("`{name}` is not an axis name")),
        false => Ok(name),
    }
}

/// As in a program, an axis that is named like a mesh axis lies along it.
fn unsplit(name: &str, mesh: &MeshShape) -> (String, MeshAxes) {
    (name.to_owned(), mesh.position(name).into_iter().collect())
}

fn parse_axis(text: &str, mesh: &MeshShape) -> Result<(String, MeshAxes), String> {
    let Some((name, over)) = text.split_once('@') else {
        return Ok(unsplit(check_name(text.trim())?, mesh));
    };
    let over = over.trim();
    let list = over.strip_prefix('(').and_then(|list| list.strip_suffix(')'));
    let names = list.map_or(vec![over], |list| list.trim().split_terminator(',').collect());
    let positions = names.into_iter().map(|name| {
        let name = check_name(name.trim())?;
        mesh.position(name).ok_or_else(|| format!("the mesh {mesh} has no axis `{name}`"))
    });
    Ok((check_name(name.trim())?.to_owned(), positions.collect::<Result<_, String>>()?))
}
