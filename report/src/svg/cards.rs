//! What the picture says of each step.

use super::canvas::wrap;
use crate::Report;
use crate::text::{Bytes, Seconds};
use axloom_core::plan::{BufferId, ExchangeId, Port, Site, Step, Summary, TripCount, is_name};

/// The characters in a line of a card, and the lines below its picture.
pub const COLUMNS: usize = 30;
const ROWS: usize = 4;

pub struct Card {
    /// Its class in the style sheet.
    pub kind: &'static str,
    pub title: String,
    pub site: Option<Site>,
    /// The tensor that it leaves; for an exchange, the tensor before and after.
    pub tensors: Vec<BufferId>,
    pub lines: Vec<String>,
    /// All of its text, for a tooltip.
    pub details: String,
    /// The loops and branches around it, the outermost first.
    pub within: Vec<String>,
}

/// In the order in which they run.
pub fn cards(report: &Report) -> Vec<Card> {
    let port = |direction: &str, Port { name, buffer, .. }: &Port| {
        tensor_card(report, "port", format!("{direction} {name}"), None, *buffer)
    };
    let mut all: Vec<Card> = report.plan.params.iter().map(|it| port("parameter", it)).collect();
    add_steps(report, &report.plan.steps, &[], &mut all);
    all.extend(report.plan.results.iter().map(|it| port("result", it)));
    all
}

fn add_steps(report: &Report, steps: &[Step], within: &[String], all: &mut Vec<Card>) {
    for (position, step) in steps.iter().enumerate() {
        let mut nested = |heading: String, body| {
            add_steps(report, body, &[within, &[heading]].concat(), all);
        };
        let card = match step {
            _ if let Some((trip_count, body)) = step.as_loop() => {
                let tiled = if let Step::Tiled(_) = step { ", tiled" } else { "" };
                match trip_count {
                    TripCount::Fixed(trip_count) => {
                        nested(format!("{trip_count} times{tiled}"), body)
                    }
                    TripCount::While(_) => nested(format!("while{tiled}"), body),
                }
                None
            }
            Step::Tiled(tiled) => {
                nested("tiled".to_owned(), &tiled.body);
                None
            }
            Step::Branch { then, otherwise, .. } => {
                nested("if".to_owned(), then);
                nested("else".to_owned(), otherwise);
                None
            }
            Step::Fetch(exchange) => Some(exchange_card(report, *exchange, &steps[position..])),
            _ if let Some(ragged) = step.as_ragged() => {
                Some(exchange_card(report, ragged.exchange, &[]))
            }
            // Its exchange's card shows it.
            Step::Copy { source, .. } if source.exchange.is_some() => None,
            _ => report.plan.summary(step).map(|Summary { what, site, writes }| {
                tensor_card(report, "step", naming(report, what, " → ", writes), site, writes)
            }),
        };
        all.extend(card.map(|card| Card { within: within.to_vec(), ..card }));
    }
}

fn naming(report: &Report, what: String, joint: &str, buffer: BufferId) -> String {
    let label = &report.plan.buffers[buffer].label;
    if is_name(label) { format!("{what}{joint}{label}") } else { what }
}

fn tensor_card(
    report: &Report,
    kind: &'static str,
    title: String,
    site: Option<&Site>,
    buffer: BufferId,
) -> Card {
    let details = report.plan.buffers[buffer].spell(&report.plan.mesh);
    let tight = details.replace(" = ", "=").replace(" @ ", "@");
    let lines = wrap(&tight, " ", COLUMNS, ROWS);
    Card {
        kind,
        title,
        site: site.cloned(),
        tensors: vec![buffer],
        lines,
        details,
        within: Vec::new(),
    }
}

fn exchange_card(report: &Report, id: ExchangeId, later: &[Step]) -> Card {
    let (exchange, usage) = (&report.plan.exchanges[id], &report.usage.collectives[id]);
    let target = later.iter().flat_map(Step::parts).find_map(|step| match step {
        Step::Copy { source, target } if source.exchange == Some(id) => Some(*target),
        Step::Library(call) if call.accesses[0].exchange == Some(id) => step.written().pop(),
        _ => None,
    });
    let (bytes, time) = (Bytes(usage.bytes_received), Seconds(usage.predicted_seconds));
    let cost = match usage.runs {
        0 => "on the cheaper side".to_owned(),
        _ => format!("{bytes}, {time}"),
    };
    let reason = exchange.reason.replace('`', "");
    let what = format!("{} over {}", exchange.pattern, report.plan.mesh.spell(&exchange.mesh));
    let tensor = report.plan.buffers[exchange.buffer].spell(&report.plan.mesh);
    Card {
        kind: "exchange",
        title: naming(report, what, ": ", exchange.buffer),
        site: Some(exchange.site.clone()),
        tensors: [exchange.buffer].into_iter().chain(target).collect(),
        details: format!("{tensor}\n{cost}\n{}", exchange.reason),
        lines: [vec![cost], wrap(&reason, " ", COLUMNS, ROWS - 1)].concat(),
        within: Vec::new(),
    }
}
