//! Gives each variable a label, so that costs on single variables and on pairs add up to little.
//!
//! Placements and memory orders are both chosen this way. The search is bounded by counts alone,
//! so every process reaches the same answer.

mod elimination;
mod messages;

use std::rc::Rc;

/// A cost for each state of one variable and each state of another. Every row and every column has
/// a finite one.
#[derive(Debug)]
pub struct Table {
    columns: usize,
    costs: Vec<f64>,
}

impl Table {
    pub fn new(rows: usize, columns: usize, mut cost: impl FnMut(usize, usize) -> f64) -> Table {
        let costs =
            (0..rows * columns).map(|element| cost(element / columns, element % columns)).collect();
        Table { columns, costs }
    }

    fn rows(&self) -> std::slice::ChunksExact<'_, f64> {
        self.costs.chunks_exact(self.columns)
    }
}

/// A variable as a table sees it: many labels may be one state, which keeps tables small.
#[derive(Clone, Debug)]
pub struct End {
    pub variable: usize,
    pub states: Rc<[u32]>,
}

impl End {
    /// With a state for each label.
    pub fn plain(variable: usize, labels: usize) -> End {
        End { variable, states: (0..labels as u32).collect() }
    }
}

#[derive(Debug)]
struct Edge {
    /// Those of the table's rows, and of its columns.
    ends: [End; 2],
    table: Rc<Table>,
    weight: f64,
}

impl Edge {
    fn cost(&self, labels: [usize; 2]) -> f64 {
        let [row, column] = [0, 1].map(|side| self.ends[side].states[labels[side]] as usize);
        self.weight * self.table.costs[row * self.table.columns + column]
    }

    /// Its cost if the end at `side` has `label`, and the other end its label in `labels`.
    fn cost_given(&self, side: usize, label: usize, labels: &[usize]) -> f64 {
        let mut pair = [label; 2];
        pair[1 - side] = labels[self.ends[1 - side].variable];
        self.cost(pair)
    }
}

#[derive(Debug, Default)]
pub struct Problem {
    unary: Vec<Vec<f64>>,
    edges: Vec<Edge>,
}

impl Problem {
    /// A new variable, with the cost of each label. Neighbours should have nearby numbers.
    pub fn variable(&mut self, costs: Vec<f64>) -> usize {
        self.unary.push(costs);
        self.unary.len() - 1
    }

    pub fn add_costs(&mut self, variable: usize, mut cost: impl FnMut(usize) -> f64) {
        self.unary[variable].iter_mut().enumerate().for_each(|(label, own)| *own += cost(label));
    }

    pub fn edge(&mut self, rows: End, columns: End, table: Rc<Table>, weight: f64) {
        let [first, second] = [rows.variable, columns.variable];
        let edge = Edge { ends: [rows, columns], table, weight };
        if first == second {
            self.add_costs(first, |label| edge.cost([label, label]));
        } else if self.unary[first].len() == 1 {
            self.add_costs(second, |label| edge.cost([0, label]));
        } else if self.unary[second].len() == 1 {
            self.add_costs(first, |label| edge.cost([label, 0]));
        } else {
            self.edges.push(edge);
        }
    }

    pub fn cost(&self, labels: &[usize]) -> f64 {
        let own = self.unary.iter().zip(labels).map(|(costs, &label)| costs[label]);
        let pairs = self.edges.iter().map(|e| e.cost_given(0, labels[e.ends[0].variable], labels));
        own.chain(pairs).sum()
    }

    pub fn solve(&self) -> Vec<usize> {
        let (mut labels, beliefs) = messages::pass(self);
        for _ in 0..3 {
            let polished = elimination::polish(self, &labels, &beliefs);
            if self.cost(&polished) >= self.cost(&labels) * (1.0 - 1e-9) {
                break;
            }
            labels = polished;
        }
        labels
    }

    /// For each variable, its edges and which of their ends it is.
    fn incidence(&self) -> Vec<Vec<(usize, usize)>> {
        let mut incident = vec![Vec::new(); self.unary.len()];
        for (id, edge) in self.edges.iter().enumerate() {
            (0..2).for_each(|side| incident[edge.ends[side].variable].push((id, side)));
        }
        incident
    }

    /// The least cost of all, by trying every labelling that could still beat the best so far.
    #[cfg(test)]
    pub fn exhaustive_cost(&self) -> f64 {
        type Incidence = [Vec<(usize, usize)>];
        fn search(of: &Problem, at: &Incidence, labels: &mut Vec<usize>, sum: f64, best: &mut f64) {
            let next = labels.len();
            let least = |costs: &Vec<f64>| costs.iter().copied().fold(f64::INFINITY, f64::min);
            if sum + of.unary[next..].iter().map(least).sum::<f64>() >= *best {
                return;
            }
            let Some(costs) = of.unary.get(next) else { return *best = sum };
            for (label, own) in costs.iter().enumerate() {
                let edges = at[next].iter().map(|&(id, side)| (&of.edges[id], side));
                let settled = edges.filter(|(edge, side)| edge.ends[1 - side].variable < next);
                let pairs: f64 = settled.map(|(e, side)| e.cost_given(side, label, labels)).sum();
                labels.push(label);
                search(of, at, labels, sum + own + pairs, best);
                labels.pop();
            }
        }
        let mut best = f64::INFINITY;
        search(self, &self.incidence(), &mut Vec::new(), 0.0, &mut best);
        best
    }
}

/// The position of the first of the least.
fn least(costs: impl Iterator<Item = f64>) -> usize {
    costs.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(position, _)| position)
}
