//! Draws well-typed programs.
//!
//! Each axis name keeps one size, so any two variables can meet. Floats stay near 1, and functions
//! that jump only see values that have not been rounded, or compare a value with its own elements.

mod axes;
mod control;
mod elementwise;
mod gradients;
mod indexing;
mod library;
mod operands;
mod placement;
mod reductions;
mod shapes;

use crate::case::{Case, Fill, Item, Statement, words};
use axes::{Axes, Axis};
use axloom_core::DType;
use fastrand::Rng;
use std::collections::BTreeMap;

/// What a program is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Values,
    /// In `f64`. Its results are a loss, and its gradients `d_NAME` for a few parameters.
    Gradients,
}

/// What a program has more of. Some faults need several rare steps inside one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Theme {
    Any,
    /// Loops of sums and comparisons, which a gradient has to work out again.
    Recurrences,
    /// Indexing under mapped conditions.
    Guards,
    /// Time loops, transforms and rows, which the schedule tiles and merges.
    Schedules,
    /// Special functions and the library's routines.
    Library,
    /// 16-bit floats, and integers of 8 and 16 bits.
    Narrow,
}

impl Theme {
    fn productions(self) -> &'static [(u32, Production)] {
        match self {
            Theme::Any => &[],
            Theme::Recurrences => &[
                (150, Generator::for_loop),
                (120, Generator::against_own_element),
                (30, Generator::matrix_product),
                (15, Generator::dot),
                (15, Generator::branch),
            ],
            Theme::Schedules => &[
                (300, Generator::time_loop),
                (150, Generator::fourier),
                (150, Generator::elementwise),
                (100, Generator::against_own_element),
                (50, Generator::matrix_product),
                (50, Generator::reduction),
            ],
            Theme::Library => &[
                (160, Generator::functions),
                (60, Generator::running),
                (30, Generator::top_k),
                (20, Generator::sort),
                (20, Generator::search),
                (60, Generator::extreme_scatter),
                (80, Generator::trig),
                (70, Generator::dense_system),
                (30, Generator::tridiagonal),
                (40, Generator::table),
                (40, Generator::layer),
            ],
            Theme::Narrow => &[
                (20, Generator::widening_product),
                (15, Generator::cast),
                (15, Generator::bitcast),
            ],
            Theme::Guards => &[
                (300, Generator::guarded_helper),
                (120, Generator::store),
                (40, Generator::scatter),
                (30, Generator::gather),
            ],
        }
    }
}

/// A variable, or a field of one.
#[derive(Clone, Debug)]
struct Var {
    name: String,
    dtype: DType,
    axes: Axes,
    /// Whether every correct implementation gives the same bits.
    exact: bool,
}

impl std::fmt::Display for Var {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// Writes some lines and gives their value, or `None` if the operands it drew don't suit it.
type Production = fn(&mut Generator) -> Option<Var>;

const PRODUCTIONS: &[(u32, Production)] = &[
    (22, Generator::elementwise),
    (3, Generator::cast),
    (2, Generator::creation),
    (2, Generator::random),
    (2, Generator::structs),
    (9, Generator::reduction),
    (2, Generator::arg_extreme),
    (3, Generator::against_own_element),
    (3, Generator::cumsum),
    (3, Generator::sort),
    (4, Generator::dot),
    (4, Generator::matrix_product),
    (7, Generator::fourier),
    (3, Generator::rename),
    (2, Generator::broadcast),
    (4, Generator::split),
    (3, Generator::merge),
    (4, Generator::join),
    (5, Generator::slice),
    (3, Generator::pad),
    (6, Generator::rotate),
    (3, Generator::stencil),
    (8, Generator::gather),
    (7, Generator::scatter),
    (4, Generator::store),
    (4, Generator::halo),
    (4, Generator::shard),
    (3, Generator::collective),
    (5, Generator::for_loop),
    (2, Generator::while_loop),
    (3, Generator::branch),
    (1, Generator::guarded_failure),
    (6, Generator::helper),
    (3, Generator::guarded_helper),
    (1, Generator::generic_helper),
    (6, Generator::gradient),
    (3, Generator::tangent),
    (2, Generator::time_loop),
    (2, Generator::functions),
    (2, Generator::running),
    (1, Generator::top_k),
    (1, Generator::search),
    (2, Generator::extreme_scatter),
    (2, Generator::trig),
    (1, Generator::dense_system),
    (1, Generator::tridiagonal),
    (2, Generator::table),
    (1, Generator::layer),
    (1, Generator::bitcast),
    (4, Generator::output),
];

struct Generator {
    rng: Rng,
    mode: Mode,
    theme: Theme,
    case: Case,
    /// The float types that this program uses, the commonest first.
    floats: Vec<DType>,
    axes: Vec<Axis>,
    resources: BTreeMap<Axis, Vec<Axis>>,
    /// The most elements that a tensor may have, mapped axes included.
    budget: u64,
    names: usize,
    lines: Vec<String>,
    scope: Vec<Var>,
    params: Vec<Var>,
    /// The axes that the helpers around this point are mapped over, or `None` in the entry point.
    mapped: Option<Vec<Axis>>,
    /// A `bounded` scalar, whose check fails at the mapped indices that don't take this side.
    guarded: Option<String>,
    /// Blocks, helpers and gradients around this point.
    depth: usize,
    /// Whether a gradient will pass through what is written now.
    differentiable: bool,
}

pub fn case(mode: Mode, theme: Theme, mut rng: Rng) -> Case {
    let floats = match (mode, rng.u8(..5)) {
        (Mode::Values, half) if theme == Theme::Narrow => {
            let half = if half % 2 == 0 { DType::Bf16 } else { DType::F16 };
            vec![DType::F32, half, half]
        }
        (Mode::Gradients, _) | (_, 0 | 1) => vec![DType::F64],
        (_, 2 | 3) => vec![DType::F32],
        _ => vec![DType::F32, DType::F32, DType::F64],
    };
    let is_large =
        mode == Mode::Values && rng.u8(..if theme == Theme::Schedules { 2 } else { 25 }) == 0;
    let mut generator = Generator {
        case: Case { seed: rng.u64(..), threads: rng.usize(1..=3), ..Case::default() },
        rng,
        mode,
        theme,
        floats,
        axes: Vec::new(),
        resources: BTreeMap::new(),
        budget: if is_large { 100_000 } else { 4_000 },
        names: 0,
        lines: Vec::new(),
        scope: Vec::new(),
        params: Vec::new(),
        mapped: None,
        guarded: None,
        depth: 0,
        differentiable: mode == Mode::Gradients,
    };
    generator.machine();
    generator.first_axes(is_large);
    generator.entry_point(match theme {
        Theme::Any if !is_large => 9,
        Theme::Library | Theme::Narrow if !is_large => 6,
        _ => 3,
    });
    generator.case.prune();
    if theme == Theme::Schedules {
        // Only a forced plan has caches small enough for these sizes.
        generator.case.random_plan.get_or_insert(generator.case.seed);
        generator.case.squeeze = None;
    }
    generator.case
}

impl Generator {
    fn entry_point(&mut self, most_steps: usize) {
        let dtype =
            if self.differentiable { self.dtype(DType::is_inexact) } else { self.any_dtype() };
        let axes = self.some_axes(3);
        self.param(dtype, axes, Fill::Plain);
        for _ in 0..self.rng.usize(1..=most_steps) {
            self.step();
        }
        let leaves = self.leaves();
        if self.mode == Mode::Gradients {
            return self.loss_and_gradients(&leaves);
        }
        let mut results = leaves;
        while self.chance(0.25) {
            results.push(self.pick(self.scope.clone()).expect("there is a parameter"));
        }
        if self.chance(0.15) {
            results.extend(self.extreme_values());
        }
        if self.chance(0.06) {
            results.extend(self.failure());
        }
        self.rng.shuffle(&mut results);
        self.case.results = results.iter().map(|result| self.item(result)).collect();
        if self.chance(0.1) {
            self.struct_result(&results);
        }
    }

    /// The last few variables that nothing uses.
    fn leaves(&self) -> Vec<Var> {
        let lines = self.case.statements.iter().flat_map(|statement| {
            let own = &statement.defines.name;
            statement.lines.iter().flat_map(|line| words(line)).filter(move |word| word != own)
        });
        let used: Vec<&str> = lines.collect();
        let unused = self.scope.iter().rev().filter(|var| !used.contains(&var.name.as_str()));
        unused.take(4).cloned().collect()
    }

    fn step(&mut self) -> Var {
        let productions = PRODUCTIONS.iter().chain(self.theme.productions());
        let total: u32 = productions.clone().map(|(weight, _)| weight).sum();
        loop {
            let mut ticket = self.rng.u32(..total);
            let drawn = productions.clone().find(|(weight, _)| {
                ticket.checked_sub(*weight).map(|rest| ticket = rest).is_none()
            });
            let visible = self.scope.len();
            match drawn.and_then(|(_, production)| production(self)) {
                // An integer would end the chain, and leave a gradient of zeros.
                Some(var) if !self.differentiable || var.dtype.is_inexact() => return var,
                _ => self.scope.truncate(visible),
            }
        }
    }

    /// One to `most` steps, and the value of the last.
    fn steps(&mut self, most: usize) -> Var {
        for _ in 1..self.rng.usize(1..=most) {
            self.step();
        }
        self.step()
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// Ends a statement that has defined `var`.
    fn define(&mut self, var: Var) -> Var {
        if self.depth == 0 {
            let statement =
                Statement { lines: std::mem::take(&mut self.lines), defines: self.item(&var) };
            self.case.statements.push(statement);
        }
        self.scope.push(var.clone());
        var
    }

    fn bind(&mut self, value: String, dtype: DType, axes: Axes, exact: bool) -> Var {
        let name = self.name("v");
        self.lines.push(format!("let {name} = {value};"));
        self.define(Var { name, dtype, axes, exact: exact || !dtype.is_inexact() })
    }

    /// Binds a value that only moves the elements of `from`, if it isn't too large.
    fn moved(&mut self, value: String, from: &Var, axes: Axes) -> Option<Var> {
        self.fits(&axes).then(|| self.bind(value, from.dtype, axes, from.exact))
    }

    /// Starts a statement with a mutable copy of `from`.
    fn mutable(&mut self, from: &Var) -> Var {
        let name = self.name("m");
        self.lines.push(format!("let mut {name} = {from};"));
        Var { name, exact: !from.dtype.is_inexact(), ..from.clone() }
    }

    /// Writes lines whose variables are seen by nothing after them.
    fn nested<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let visible = self.scope.len();
        self.depth += 1;
        let value = write(self);
        self.depth -= 1;
        self.scope.truncate(visible);
        value
    }

    fn item(&mut self, var: &Var) -> Item {
        Item { name: var.name.clone(), ty: self.port_type(var), donated: self.chance(0.3) }
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.rng.f64() < probability
    }

    fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng.choice(choices.into_iter().collect::<Vec<T>>())
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}
