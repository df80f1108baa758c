//! The strategies of each rule and the tables between them, shared by all ops that are alike.

use super::layouts::{LayoutId, Layouts};
use super::rule::Rule;
use super::strategies::{Strategy, strategies};
use crate::solver::Table;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A layout, and which of the equal forms in a chain of transforms the value is.
pub type TaggedLayout = (u32, LayoutId);

/// The states that a variable's labels give one value.
#[derive(Clone)]
pub struct Side {
    list: usize,
    pub of_label: Rc<[u32]>,
}

pub struct StrategySet {
    pub strategies: Vec<Strategy>,
    pub inputs: Vec<Side>,
    pub output: Side,
}

pub struct StrategySets {
    pub layouts: Layouts,
    sets: FxHashMap<Rule, Rc<StrategySet>>,
    lists: Vec<Rc<[TaggedLayout]>>,
    list_ids: FxHashMap<Rc<[TaggedLayout]>, usize>,
    tables: FxHashMap<(usize, usize, usize), Rc<Table>>,
}

impl StrategySets {
    pub fn new(layouts: Layouts) -> StrategySets {
        let (sets, lists, list_ids, tables) = Default::default();
        StrategySets { layouts, sets, lists, list_ids, tables }
    }

    pub fn of(&mut self, rule: &Rule) -> Rc<StrategySet> {
        if let Some(set) = self.sets.get(rule) {
            return set.clone();
        }
        let found = strategies(rule, &mut self.layouts);
        let set = self.tagged(found.into_iter().map(|strategy| (0, strategy, 0)).collect());
        self.sets.insert(rule.clone(), set.clone());
        set
    }

    /// A set of strategies, each between the forms of its inputs and of its output.
    pub fn tagged(&mut self, all: Vec<(u32, Strategy, u32)>) -> Rc<StrategySet> {
        let input = |k: usize| all.iter().map(|(from, s, _)| (*from, s.inputs[k])).collect();
        let inputs = (0..all[0].1.inputs.len()).map(|k| self.side(input(k))).collect();
        let output = self.side(all.iter().map(|(_, s, to)| (*to, s.output)).collect());
        Rc::new(StrategySet {
            strategies: all.into_iter().map(|(_, s, _)| s).collect(),
            inputs,
            output,
        })
    }

    pub fn side(&mut self, of_label: Vec<TaggedLayout>) -> Side {
        let mut states = of_label.clone();
        states.sort();
        states.dedup();
        let position =
            |state: &TaggedLayout| states.binary_search(state).unwrap_or_default() as u32;
        let of_label = of_label.iter().map(position).collect();
        let list = *self.list_ids.entry(states.into()).or_insert_with_key(|states| {
            self.lists.push(states.clone());
            self.lists.len() - 1
        });
        Side { list, of_label }
    }

    pub fn states(&self, side: &Side) -> &[TaggedLayout] {
        &self.lists[side.list]
    }

    /// The time to bring elements of `bytes` from each state of one side to each of another.
    pub fn table(&mut self, from: &Side, to: &Side, bytes: usize) -> Rc<Table> {
        let (rows, columns) = (&self.lists[from.list], &self.lists[to.list]);
        let table = self.tables.entry((from.list, to.list, bytes)).or_insert_with(|| {
            Rc::new(Table::new(rows.len(), columns.len(), |row, column| {
                match rows[row].0 == columns[column].0 {
                    true => self.layouts.distance(rows[row].1, columns[column].1, bytes),
                    false => f64::INFINITY,
                }
            }))
        });
        table.clone()
    }
}
