//! A program in parts that can be dropped, and all else that a run of it needs.

use axloom_compiler::Options;
use axloom_core::MeshShape;
use std::collections::{BTreeMap, BTreeSet};

/// What an argument's elements are drawn from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fill {
    /// Floats between -2 and 2, and small integers.
    #[default]
    Plain,
    /// Multiples of a quarter, so that there are ties and zeros.
    Grid,
    /// NaN, infinities, and the ends of the integer types, among plain values.
    Extreme,
    /// Integers in this closed range.
    Between(i64, i64),
}

/// A parameter or a result.
#[derive(Clone, Debug)]
pub struct Item {
    /// The variable that holds it.
    pub name: String,
    /// As a signature spells it.
    pub ty: String,
    pub donated: bool,
}

impl Item {
    /// The parameter for which it is the gradient of the first result.
    pub fn gradient_for(&self) -> Option<&str> {
        self.name.strip_prefix("d_")
    }
}

/// Lines of the entry point's body that belong together.
#[derive(Clone, Debug)]
pub struct Statement {
    pub lines: Vec<String>,
    /// The variable that later statements see.
    pub defines: Item,
}

#[derive(Clone, Debug, Default)]
pub struct Case {
    /// For the arguments.
    pub seed: u64,
    pub mesh: Vec<(String, usize)>,
    pub threads: usize,
    pub options: Options,
    /// A memory limit, as a share of the peak that the plan has without one.
    pub squeeze: Option<f64>,
    /// The seed of a random plan, which takes the place of the best one and of the options.
    pub random_plan: Option<u64>,
    /// Structs and helpers by name, each after those that it uses.
    pub definitions: Vec<(String, Vec<String>)>,
    pub sizes: Vec<(String, u64)>,
    pub resources: Vec<(String, String)>,
    pub params: Vec<Item>,
    /// By port name; `Plain` for any other.
    pub fills: BTreeMap<String, Fill>,
    pub statements: Vec<Statement>,
    pub results: Vec<Item>,
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

impl Case {
    pub fn mesh_shape(&self) -> MeshShape {
        MeshShape::new(self.mesh.clone()).expect("the generator's meshes are valid")
    }

    /// Drops the statements, parameters and definitions that no result needs.
    pub fn prune(&mut self) {
        let mut needed = BTreeSet::new();
        for result in &self.results {
            needed.extend(words(&result.name).chain(words(&result.ty)).map(str::to_owned));
        }
        let mut keep = |name: &str, lines: &[String]| {
            let is_needed = needed.contains(name);
            if is_needed {
                needed.extend(lines.iter().flat_map(|line| words(line)).map(str::to_owned));
            }
            is_needed
        };
        retain_from_end(&mut self.statements, |one| keep(&one.defines.name, &one.lines));
        self.params.retain(|param| keep(&param.name, std::slice::from_ref(&param.ty)));
        retain_from_end(&mut self.definitions, |(name, lines)| keep(name, lines));
    }

    /// The text, whose entry point is `main`.
    pub fn source(&self) -> String {
        let param = |Item { name, ty, donated }: &Item| {
            format!("{}{name}: {ty}", if *donated { "#[donate] " } else { "" })
        };
        let params = list(self.params.iter().map(param));
        let tuple = |parts: String| match self.results.len() {
            1 => parts,
            _ => format!("({parts})"),
        };
        let types = tuple(list(self.results.iter().map(|result| &result.ty)));
        let mut entry = vec![format!("pub fn main({params}) -> {types} {{")];
        entry.extend(self.statements.iter().flat_map(|statement| statement.lines.clone()));
        entry.extend([tuple(list(self.results.iter().map(|result| &result.name))), "}".into()]);

        let mut lines = Vec::new();
        if !self.mesh.is_empty() {
            lines.push(format!("mesh {};", list(self.mesh.iter().map(|(name, _)| name))));
        }
        lines.extend(self.definitions.iter().flat_map(|(_, lines)| lines.clone()));
        let used: BTreeSet<&str> =
            lines.iter().chain(&entry).flat_map(|line| words(line)).collect();
        let attributes = [
            attribute("axis_sizes", &self.sizes, &used),
            attribute("axis_resources", &self.resources, &used),
        ];
        lines.extend(attributes.into_iter().flatten().chain(entry));
        indented(&lines)
    }
}

pub fn list(parts: impl IntoIterator<Item = impl ToString>) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(", ")
}

fn retain_from_end<T>(all: &mut Vec<T>, keep: impl FnMut(&T) -> bool) {
    all.reverse();
    all.retain(keep);
    all.reverse();
}

fn attribute<T: std::fmt::Display>(
    name: &str,
    values: &[(String, T)],
    used: &BTreeSet<&str>,
) -> Option<String> {
    let values = values.iter().filter(|(axis, _)| used.contains(axis.as_str()));
    let values = list(values.map(|(axis, value)| format!("{axis} = {value}")));
    (!values.is_empty()).then(|| format!("#[{name}({values})]"))
}

fn indented(lines: &[String]) -> String {
    let (mut text, mut depth) = (String::new(), 0);
    for line in lines {
        depth -= usize::from(line.starts_with('}'));
        text += &format!("{}{line}\n", "    ".repeat(depth));
        depth += usize::from(line.ends_with('{'));
    }
    text
}
