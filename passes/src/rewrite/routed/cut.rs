//! The least cut of a small graph.

use std::collections::VecDeque;

pub const SOURCE: usize = 0;
pub const SINK: usize = 1;

pub struct Network {
    /// For each vertex, the edges that leave it.
    leaving: Vec<Vec<usize>>,
    /// Each edge's end, and what it can still carry. An edge and its reverse are neighbours.
    edges: Vec<(usize, f64)>,
}

impl Network {
    pub fn new() -> Network {
        Network { leaving: vec![Vec::new(); 2], edges: Vec::new() }
    }

    pub fn vertex(&mut self) -> usize {
        self.leaving.push(Vec::new());
        self.leaving.len() - 1
    }

    /// Adds a cost that is paid if `from` is on the source's side, and `to` is not.
    pub fn edge(&mut self, from: usize, to: usize, cost: f64) {
        self.leaving[from].push(self.edges.len());
        self.leaving[to].push(self.edges.len() + 1);
        self.edges.extend([(to, cost), (from, 0.0)]);
    }

    /// For each vertex, whether it is on the source's side of the cheapest cut. Some cut must be finite.
    pub fn cut(mut self) -> Vec<bool> {
        loop {
            let (mut reached_by, mut waiting) =
                (vec![None; self.leaving.len()], VecDeque::from([SOURCE]));
            while let Some(vertex) = waiting.pop_front() {
                for &edge in &self.leaving[vertex] {
                    let (to, room) = self.edges[edge];
                    if room > 0.0 && to != SOURCE && reached_by[to].is_none() {
                        reached_by[to] = Some(edge);
                        waiting.push_back(to);
                    }
                }
            }
            let path = Vec::from_iter(std::iter::successors(reached_by[SINK], |edge| {
                reached_by[self.edges[edge ^ 1].0]
            }));
            let Some(flow) = path.iter().map(|&edge| self.edges[edge].1).reduce(f64::min) else {
                return reached_by
                    .iter()
                    .enumerate()
                    .map(|(vertex, by)| vertex == SOURCE || by.is_some())
                    .collect();
            };
            for edge in path {
                self.edges[edge].1 -= flow;
                self.edges[edge ^ 1].1 += flow;
            }
        }
    }
}
