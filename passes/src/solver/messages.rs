//! Sequential tree-reweighted message passing (Kolmogorov's TRW-S).

use super::{Problem, Table, least};
use std::ops::Range;

const MOST_ROUNDS: usize = 60;
/// It stops after this many rounds that find nothing better.
const PATIENCE: usize = 15;

/// The best labels found, and how good each label of each variable looks.
pub fn pass(problem: &Problem) -> (Vec<usize>, Vec<Vec<f64>>) {
    let mut state = Messages::new(problem);
    let variables = problem.unary.len();
    let (mut best, mut best_cost, mut stale) = (Vec::new(), f64::INFINITY, 0);
    for _ in 0..MOST_ROUNDS {
        (0..variables).for_each(|variable| state.send(variable, true));
        (0..variables).rev().for_each(|variable| state.send(variable, false));
        let labels = state.decode();
        let cost = problem.cost(&labels);
        stale = if cost < best_cost * (1.0 - 1e-4) { 0 } else { stale + 1 };
        if cost < best_cost || best.is_empty() {
            (best, best_cost) = (labels, cost);
        }
        if stale >= PATIENCE {
            break;
        }
    }
    let belief = |variable| {
        let mut belief = Vec::new();
        state.believe(variable, &mut belief);
        belief
    };
    (best, (0..variables).map(belief).collect())
}

/// A variable's end of an edge.
struct Port<'p> {
    other: usize,
    /// Whether the variable's states are the table's columns.
    has_columns: bool,
    table: &'p Table,
    weight: f64,
    /// The states of its own labels, and of the other's.
    states: [&'p [u32]; 2],
    /// Where in [`Messages::costs`] it was last told, and the other end was.
    told: [usize; 2],
}

/// All lies in the order of the variables, so that a round on a large program streams through memory.
struct Messages<'p> {
    /// For each variable, the costs of its labels, and then each of the messages to it.
    costs: Vec<f64>,
    ports: Vec<Port<'p>>,
    /// For each variable, its labels' own costs and its ports.
    variables: Vec<(Range<usize>, Range<usize>)>,
    scratch: [Vec<f64>; 3],
}

impl<'p> Messages<'p> {
    fn new(problem: &'p Problem) -> Messages<'p> {
        let incident = problem.incidence();
        let (mut costs, mut variables) = (Vec::new(), Vec::new());
        let (mut told, mut ports) = (vec![[0; 2]; problem.edges.len()], 0);
        for (own, ends) in problem.unary.iter().zip(&incident) {
            variables.push((costs.len()..costs.len() + own.len(), ports..ports + ends.len()));
            ports += ends.len();
            costs.extend(own);
            for &(id, side) in ends {
                told[id][side] = costs.len();
                costs.resize(costs.len() + own.len(), 0.0);
            }
        }
        let port = |&(id, side): &(usize, usize)| {
            let (edge, sides) = (&problem.edges[id], [side, 1 - side]);
            Port {
                other: edge.ends[1 - side].variable,
                has_columns: side == 1,
                table: &edge.table,
                weight: edge.weight,
                states: sides.map(|side| &*edge.ends[side].states),
                told: sides.map(|side| told[id][side]),
            }
        };
        let ports = incident.iter().flatten().map(port).collect();
        Messages { costs, ports, variables, scratch: Default::default() }
    }

    fn believe(&self, variable: usize, belief: &mut Vec<f64>) {
        let (own, ports) = self.variables[variable].clone();
        belief.clear();
        belief.extend(&self.costs[own]);
        for port in &self.ports[ports] {
            belief.iter_mut().zip(&self.costs[port.told[0]..]).for_each(|(sum, told)| *sum += told);
        }
    }

    /// Tells the later neighbours, or the earlier ones, what each of their labels would cost here.
    fn send(&mut self, variable: usize, forward: bool) {
        let ports = &self.ports[self.variables[variable].1.clone()];
        let is_target = |port: &&Port| (port.other > variable) == forward;
        let targets = ports.iter().filter(is_target).count();
        if targets == 0 {
            return;
        }
        let share = 1.0 / targets.max(ports.len() - targets) as f64;
        let [mut belief, mut own, mut theirs] = std::mem::take(&mut self.scratch);
        self.believe(variable, &mut belief);
        for port in ports.iter().filter(is_target) {
            own.clear();
            let count = if port.has_columns { port.table.columns } else { port.table.rows().len() };
            own.resize(count, f64::INFINITY);
            let labels = belief.iter().zip(&self.costs[port.told[0]..]).zip(port.states[0]);
            for ((belief, told), &state) in labels {
                let cost = (share * belief - told) / port.weight;
                own[state as usize] = lesser(own[state as usize], cost);
            }
            port.pass_on(&own, &mut theirs);
            let floor = theirs.iter().copied().fold(f64::INFINITY, lesser);
            let told = self.costs[port.told[1]..].iter_mut().zip(port.states[1]);
            told.for_each(|(told, &state)| *told = (theirs[state as usize] - floor) * port.weight);
        }
        self.scratch = [belief, own, theirs];
    }

    /// Picks labels in order, each given those before it.
    fn decode(&self) -> Vec<usize> {
        let (mut labels, mut sums) = (Vec::with_capacity(self.variables.len()), Vec::new());
        for (variable, (own, ports)) in self.variables.iter().enumerate() {
            sums.clear();
            sums.resize(own.len(), 0.0);
            for port in &self.ports[ports.clone()] {
                if port.other > variable {
                    let told = &self.costs[port.told[0]..];
                    sums.iter_mut().zip(told).for_each(|(sum, told)| *sum += told);
                    continue;
                }
                let theirs: usize = labels[port.other];
                let (theirs, columns) = (port.states[1][theirs] as usize, port.table.columns);
                let (first, step) =
                    if port.has_columns { (theirs * columns, 1) } else { (theirs, columns) };
                for (sum, &state) in sums.iter_mut().zip(port.states[0]) {
                    *sum += port.weight * port.table.costs[first + step * state as usize];
                }
            }
            labels
                .push(least(self.costs[own.clone()].iter().zip(&sums).map(|(own, sum)| own + sum)));
        }
        labels
    }
}

impl Port<'_> {
    /// For each state of the other end, the least of a state's `own` cost plus the table's.
    fn pass_on(&self, own: &[f64], theirs: &mut Vec<f64>) {
        theirs.clear();
        if self.has_columns {
            return theirs.extend(self.table.rows().map(|row| least_sum(row, own)));
        }
        theirs.resize(self.table.columns, f64::INFINITY);
        for (row, own) in self.table.rows().zip(own) {
            theirs
                .iter_mut()
                .zip(row)
                .for_each(|(least, cost)| *least = lesser(*least, own + cost));
        }
    }
}

/// In four lanes, so that it vectorises.
fn least_sum(left: &[f64], right: &[f64]) -> f64 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<4>(), right.as_chunks::<4>());
    let mut lanes = [f64::INFINITY; 4];
    for (left, right) in left.iter().zip(right) {
        (0..4).for_each(|lane| lanes[lane] = lesser(lanes[lane], left[lane] + right[lane]));
    }
    let rest = left_rest.iter().zip(right_rest).map(|(left, right)| left + right);
    rest.chain(lanes).fold(f64::INFINITY, lesser)
}

/// One instruction, unlike `f64::min`; no cost is NaN.
fn lesser(left: f64, right: f64) -> f64 {
    if right < left { right } else { left }
}
