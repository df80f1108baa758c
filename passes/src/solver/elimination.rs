//! Improves a labelling by exact variable elimination over each variable's most promising labels.

use super::{Problem, least};
use smallvec::{SmallVec, smallvec};
use std::collections::BTreeSet;

/// Costs for the combinations of some variables' short-listed labels.
struct Factor {
    /// Each variable, with its stride in `costs`.
    strides: SmallVec<[(usize, usize); 4]>,
    costs: Vec<f64>,
}

impl Factor {
    fn at(&self, picks: &[usize]) -> f64 {
        self.costs[self.strides.iter().map(|&(of, stride)| picks[of] * stride).sum::<usize>()]
    }
}

struct Elimination {
    /// A variable that is pinned has only its first label left.
    choices: Vec<usize>,
    neighbours: Vec<BTreeSet<usize>>,
    factors: Vec<Factor>,
    unspent: Vec<bool>,
    factors_of: Vec<Vec<usize>>,
    /// Variables by the size of the table that eliminating them takes.
    queue: BTreeSet<(usize, usize)>,
    table_sizes: Vec<usize>,
}

/// Labels that cost no more than `labels`.
pub fn polish(problem: &Problem, labels: &[usize], beliefs: &[Vec<f64>]) -> Vec<usize> {
    let count = labels.len();
    let (listed, largest_table) = match count {
        ..=40 => (24, 60_000),
        41..=300 => (8, 10_000),
        _ => (5, 4_000),
    };
    let shortlists: Vec<Vec<usize>> = (0..count)
        .map(|variable| {
            let (belief, current) = (&beliefs[variable], labels[variable]);
            let mut list: Vec<usize> = (0..belief.len()).filter(|&l| l != current).collect();
            list.sort_by(|&a, &b| belief[a].total_cmp(&belief[b]));
            std::iter::once(current).chain(list).take(listed).collect()
        })
        .collect();

    let mut state = Elimination::new(problem, &shortlists);
    let mut picks = vec![0; count];
    let mut buckets = Vec::with_capacity(count);
    while let Some(&(size, variable)) = state.queue.first() {
        let busiest = state.neighbours[variable].iter().max_by_key(|&&n| state.neighbours[n].len());
        match busiest {
            Some(&busiest) if size > largest_table => state.pin(busiest),
            _ => buckets.push((variable, state.eliminate(variable, &mut picks))),
        }
    }
    for (variable, bucket) in buckets.into_iter().rev() {
        picks[variable] = least((0..state.choices[variable]).map(|pick| {
            picks[variable] = pick;
            bucket.iter().map(|&factor| state.factors[factor].at(&picks)).sum()
        }));
    }
    shortlists.iter().zip(picks).map(|(list, pick)| list[pick]).collect()
}

impl Elimination {
    fn new(problem: &Problem, shortlists: &[Vec<usize>]) -> Elimination {
        let count = shortlists.len();
        let mut state = Elimination {
            choices: shortlists.iter().map(Vec::len).collect(),
            neighbours: vec![BTreeSet::new(); count],
            factors: Vec::new(),
            unspent: Vec::new(),
            factors_of: vec![Vec::new(); count],
            queue: BTreeSet::new(),
            table_sizes: vec![0; count],
        };
        for (variable, list) in shortlists.iter().enumerate() {
            let costs = list.iter().map(|&label| problem.unary[variable][label]).collect();
            state.add(Factor { strides: smallvec![(variable, 1)], costs });
        }
        for edge in &problem.edges {
            let [first, second] = [0, 1].map(|side| edge.ends[side].variable);
            let (rows, columns) = (&shortlists[first], &shortlists[second]);
            let costs = rows.iter().flat_map(|&r| columns.iter().map(move |&c| edge.cost([r, c])));
            let strides = smallvec![(first, columns.len()), (second, 1)];
            state.add(Factor { strides, costs: costs.collect() });
        }
        (0..count).for_each(|variable| state.requeue(variable));
        state
    }

    fn add(&mut self, factor: Factor) {
        for &(variable, _) in &factor.strides {
            self.factors_of[variable].push(self.factors.len());
            let others = factor.strides.iter().map(|&(other, _)| other);
            self.neighbours[variable].extend(others.filter(|&other| other != variable));
        }
        self.factors.push(factor);
        self.unspent.push(true);
    }

    fn requeue(&mut self, variable: usize) {
        self.queue.remove(&(self.table_sizes[variable], variable));
        // This many neighbours are too many already, so a busy variable is quick to size.
        let sizes = self.neighbours[variable].iter().take(24).map(|&other| self.choices[other]);
        self.table_sizes[variable] = sizes.fold(self.choices[variable], usize::saturating_mul);
        self.queue.insert((self.table_sizes[variable], variable));
    }

    /// Takes a variable out of the graph, and gives its neighbours.
    fn detach(&mut self, variable: usize) -> BTreeSet<usize> {
        self.queue.remove(&(self.table_sizes[variable], variable));
        let neighbours = std::mem::take(&mut self.neighbours[variable]);
        for &other in &neighbours {
            self.neighbours[other].remove(&variable);
        }
        neighbours
    }

    /// Keeps a variable at its current label, which breaks the cycles through it.
    fn pin(&mut self, variable: usize) {
        self.choices[variable] = 1;
        self.detach(variable).into_iter().for_each(|other| self.requeue(other));
    }

    /// Replaces a variable's factors, which it gives, with one over its neighbours.
    fn eliminate(&mut self, variable: usize, picks: &mut [usize]) -> Vec<usize> {
        let mut bucket = std::mem::take(&mut self.factors_of[variable]);
        bucket.retain(|&factor| std::mem::replace(&mut self.unspent[factor], false));
        let neighbours = self.detach(variable);
        let (mut strides, mut size) = (SmallVec::new(), 1);
        for &other in &neighbours {
            strides.push((other, size));
            size *= self.choices[other];
        }
        let mut costs = Vec::with_capacity(size);
        let mut sums = vec![0.0; self.choices[variable]];
        for element in 0..size {
            for &(other, stride) in &strides {
                picks[other] = element / stride % self.choices[other];
            }
            for (pick, sum) in sums.iter_mut().enumerate() {
                picks[variable] = pick;
                *sum = bucket.iter().map(|&factor| self.factors[factor].at(picks)).sum();
            }
            costs.push(sums.iter().copied().fold(f64::INFINITY, f64::min));
        }
        neighbours.iter().for_each(|&other| picks[other] = 0);
        self.add(Factor { strides, costs });
        neighbours.into_iter().for_each(|other| self.requeue(other));
        bucket
    }
}
