//! Runs the snippets of each page of the manual, in order, in a folder of the page's own.
//!
//! "Snippets" in docs/architecture.md has the rules. An argument picks the pages whose names have it.

mod folder;
mod output;
mod pages;

use folder::Folder;
use pages::Snippet;
use std::process::ExitCode;
use std::{env, fs, thread};

type Main = fn() -> ExitCode;

include!(concat!(env!("OUT_DIR"), "/programs.rs"));

/// Has this binary run the Rust program at a place, as a process of its own.
const CHOSEN_PROGRAM: &str = "AXLOOM_MANUAL_PROGRAM";
/// Of the output of a snippet that fails.
const SHOWN_BYTES: usize = 2000;

enum Verdict {
    Passed,
    Skipped(&'static str),
    Failed(String),
}

fn main() -> ExitCode {
    if let Ok(chosen) = env::var(CHOSEN_PROGRAM) {
        return RUST_PROGRAMS.iter().find(|(place, _)| *place == chosen).unwrap().1();
    }
    let filter = env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let mut pages = pages::pages();
    pages.retain(|page| page.first().is_some_and(|first| first.place.contains(&filter)));
    let verdicts: Vec<_> = thread::scope(|scope| {
        let runs: Vec<_> = pages.iter().map(|page| scope.spawn(|| run_page(page))).collect();
        runs.into_iter().flat_map(|run| run.join().unwrap()).collect()
    });
    let (mut passed, mut failed, mut skipped) = (0, 0, 0);
    for (place, verdict) in verdicts {
        let (count, text) = match verdict {
            Verdict::Passed => (&mut passed, "ok".to_owned()),
            Verdict::Skipped(why) => (&mut skipped, format!("not run: {why}")),
            Verdict::Failed(why) => (&mut failed, format!("FAILED\n{why}\n")),
        };
        *count += 1;
        println!("{place} ... {text}");
    }
    println!("manual: {passed} passed, {failed} failed, {skipped} skipped");
    if failed == 0 && (passed > 0 || !filter.is_empty()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn run_page(snippets: &[Snippet]) -> Vec<(&str, Verdict)> {
    let (folder, mut printed) = (Folder::new(), None);
    let verdicts = snippets.iter().map(|it| Some((&it.place[..], run(it, &folder, &mut printed)?)));
    verdicts.flatten().collect()
}

/// `printed` is the output of the latest snippet, if that ran. `None` is for text that claims nothing.
fn run(snippet: &Snippet, folder: &Folder, printed: &mut Option<String>) -> Option<Verdict> {
    let Snippet { place, words, text } = snippet;
    let has = |mark: &str| words.iter().any(|word| word == mark);
    if has("output") {
        return Some(match printed {
            Some(printed) => {
                output::compare(text, printed).map_or_else(Verdict::Failed, |()| Verdict::Passed)
            }
            None => Verdict::Skipped("what prints it is not run"),
        });
    }
    *printed = None;
    let mut command = match words.first().map_or("", String::as_str) {
        "text" | "toml" | "json" | "yaml" => return None,
        "sh" | "bash" if has("no_run") => folder.command(&["bash", "-nc", text]),
        "python" if has("no_run") => {
            folder.command(&["python3", "-c", "import ast, sys; ast.parse(sys.argv[1])", text])
        }
        "rust" | "axl" if has("no_run") => return Some(Verdict::Skipped("it is marked no_run")),
        "sh" | "bash" => {
            let script = format!("trap 'echo \"it stopped at: $BASH_COMMAND\" >&2' ERR; {text}");
            folder.command(&["bash", "-euo", "pipefail", "-c", &script])
        }
        "python" if text.contains("import jax") && !folder.has_module("jax") => {
            return Some(Verdict::Skipped("JAX is not installed"));
        }
        "python" if text.contains("import axloom") && !folder.has_module("axloom") => {
            return Some(Verdict::Skipped("the Python package is not installed"));
        }
        "python" => folder.command(&["python3", "-c", text]),
        "rust" if snippet.is_rust_program() => {
            let mut command = folder.command(&[env::current_exe().unwrap().to_str().unwrap()]);
            command.env(CHOSEN_PROGRAM, place);
            command
        }
        "rust" | "axl" => {
            let named = text.lines().next().and_then(|line| line.strip_prefix("// "));
            let name = named.filter(|name| name.ends_with(".axl")).unwrap_or("snippet.axl");
            fs::write(folder.path().join(name), text).unwrap();
            folder.command(&["axloom", "check", name])
        }
        other => {
            return Some(Verdict::Failed(format!("the fence names no known language: {other:?}")));
        }
    };
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Some(if output.status.code() != Some(has("fails").into()) {
        let advice = "If it can't run in a test, add `no_run` to its fence";
        let ending = &said[said.floor_char_boundary(said.len().saturating_sub(SHOWN_BYTES))..];
        Verdict::Failed(format!("{text}{}\n{ending}{advice}.", output.status))
    } else if has("no_run") {
        Verdict::Skipped("it is marked no_run")
    } else {
        *printed = Some(said);
        Verdict::Passed
    })
}
