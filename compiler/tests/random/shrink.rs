//! Makes a failing case smaller.

use crate::case::Case;
use crate::check::{Stop, check};

/// Bounds the time that one failure takes.
const MOST_TRIALS: usize = 120;

/// What two failures share if they likely have one cause.
pub fn signature(kind: &str, detail: &str) -> String {
    let is_message = ["refuses", "compile", "panic"].iter().any(|word| kind.contains(word));
    let message = detail.lines().next().filter(|_| is_message).unwrap_or_default();
    let words = message.split(' ').filter(|word| word.chars().all(char::is_alphabetic));
    format!("{kind}: {}", words.take(14).collect::<Vec<_>>().join(" "))
}

/// A case that fails in the same way, and its detail.
pub fn shrink(mut case: Case, kind: &str, mut detail: String) -> (Case, String) {
    let wanted = signature(kind, &detail);
    let (mut position, mut since_progress) = (0, 0);
    for _ in 0..MOST_TRIALS {
        let mut candidates = smaller(&case);
        if since_progress >= candidates.len() {
            break;
        }
        position %= candidates.len();
        let candidate = candidates.swap_remove(position);
        match check(&candidate) {
            Err(Stop::Fault { kind, detail: new }) if signature(kind, &new) == wanted => {
                (case, detail, since_progress) = (candidate, new, 0);
            }
            _ => (position, since_progress) = (position + 1, since_progress + 1),
        }
    }
    (case, detail)
}

/// Cases with one part less, the boldest first. The front end will refuse some.
fn smaller(case: &Case) -> Vec<Case> {
    let mut all = Vec::new();
    let mut add = |change: &dyn Fn(&mut Case)| {
        let mut candidate = case.clone();
        change(&mut candidate);
        candidate.prune();
        all.push(candidate);
    };
    let has_loss = case.results.iter().any(|result| result.gradient_for().is_some());
    for at in (usize::from(has_loss)..case.results.len()).filter(|_| case.results.len() > 1) {
        add(&|case| drop(case.results.remove(at)));
    }
    let statements = 0..case.statements.len();
    for at in statements.clone().rev().skip(1) {
        add(&|case| case.results = vec![case.statements[at].defines.clone()]);
    }
    let may_be_given = |at: &usize| case.statements[*at].defines.gradient_for().is_none();
    for at in statements.clone().rev().filter(may_be_given) {
        add(&|case| case.params.push(case.statements.remove(at).defines));
    }
    for at in statements {
        for line in droppable(&case.statements[at].lines) {
            add(&|case| drop(case.statements[at].lines.remove(line)));
        }
    }
    for (at, (_, lines)) in case.definitions.iter().enumerate() {
        for line in droppable(lines) {
            add(&|case| drop(case.definitions[at].1.remove(line)));
        }
    }
    for at in (0..case.mesh.len()).filter(|&at| case.mesh[at].1 > 1) {
        add(&|case| case.mesh[at].1 = 1);
    }
    if case.params.iter().any(|param| param.donated) {
        add(&|case| case.params.iter_mut().for_each(|param| param.donated = false));
    }
    if case.squeeze.is_some() {
        add(&|case| case.squeeze = None);
    }
    if case.random_plan.is_some() {
        add(&|case| case.random_plan = None);
    }
    if case.threads > 1 {
        add(&|case| case.threads = 1);
    }
    all
}

/// The lines that are whole statements, last first, except those that keep a loop finite.
fn droppable(lines: &[String]) -> impl Iterator<Item = usize> {
    let is_droppable = |at: &usize| {
        let line = &lines[*at];
        let defined = line.strip_prefix("let ").and_then(|rest| rest.split(' ').next());
        let is_used = |name| {
            lines[at + 1..].iter().any(|later| crate::case::words(later).any(|word| word == name))
        };
        line.ends_with(';')
            && line != "};"
            && !line.ends_with("-= 1;")
            && !defined.is_some_and(is_used)
    };
    (0..lines.len()).rev().filter(move |_| lines.len() > 1).filter(is_droppable)
}
