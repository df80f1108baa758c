//! Files, includes and a macro's tokens.

use crate::support::*;
use axloom_dsl::{Bindings, ConstKind, ItemType, Program, TokenMap};
use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use std::path::{Path, PathBuf};

const SOURCE: &str = r#"
/// A "layer".
struct Layer { w: f64[d], /** Its offset. */ b: f64[] }
const N = 3;

/// Doubles.
#[aot(sizes(d = 2))]
#[axis_sizes(d = N)]
pub fn main(#[donate] p: Layer) -> (p: Layer, f64[d]) {
    (p * 2., - -p.w[d = 0..; 1] * 1e-1 as f64)
}"#;

fn expanded(program: &Program) -> axloom_ir::Function {
    program.instantiate("main", &Bindings::default()).unwrap().function
}

fn write_files(folder: &str, files: &[(&str, &[u8])]) -> PathBuf {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder);
    for (name, bytes) in files {
        std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        std::fs::write(root.join(name), bytes).unwrap();
    }
    root
}

#[test]
fn tokens_and_text_give_the_same_program() {
    let tokens: TokenStream = SOURCE.parse().unwrap();
    let from_tokens = Program::from_tokens(tokens.clone(), ".".as_ref()).unwrap();
    let name = &from_tokens.sources().files[0].name;
    let from_text = Program::from_source(name, SOURCE).unwrap();
    let again = Program::from_sources(&from_tokens.sources()).unwrap();
    for program in [&from_tokens, &from_text, &again] {
        assert_eq!(expanded(program), expanded(&from_text));
        let (entry, layer) = (program.entry("main").unwrap(), &program.structs()[0]);
        assert_eq!(
            [&entry.docs, &layer.docs, &layer.fields[1].docs].map(|docs| docs.concat()),
            [" Doubles.", " A \"layer\".", " Its offset. "]
        );
        assert!(
            entry.params[0].donated
                && entry.params[0].ty == ItemType::Struct("Layer".into(), Vec::new())
        );
        let ports =
            entry.results.iter().flat_map(|item| &item.ports).map(|(name, _)| name.as_str());
        assert_eq!(ports.collect::<Vec<_>>(), ["p.w", "p.b", "out1"]);
        assert_eq!(program.consts()[0].kind, ConstKind::Int);
    }
    let aot = TokenMap::new(tokens).tokens(&from_tokens.entries()[0].aot[0]).unwrap();
    assert_eq!(aot.into_iter().next().unwrap().span().start().line, 7);
}

#[test]
fn tokens_without_places_stay_apart() {
    fn unplaced(tokens: TokenStream) -> TokenStream {
        let each = tokens.into_iter().map(|mut token| {
            if let TokenTree::Group(group) = &token {
                token = proc_macro2::Group::new(group.delimiter(), unplaced(group.stream())).into();
            }
            token.set_span(Span::call_site());
            token
        });
        each.collect()
    }
    let program = Program::from_tokens(unplaced(SOURCE.parse().unwrap()), ".".as_ref()).unwrap();
    assert_eq!(expanded(&program).to_string(), expand(SOURCE).to_string());
}

#[test]
fn an_error_leads_back_to_the_users_token() {
    let tokens: TokenStream = SOURCE.replace("[d = 0", "[depth = 0").parse().unwrap();
    let errors = Program::from_tokens(tokens.clone(), ".".as_ref()).unwrap_err();
    let token = TokenMap::new(tokens).span(errors[0].span.unwrap()).unwrap();
    assert_eq!((token.source_text().as_deref(), token.start().line), (Some("depth"), 10));
}

#[test]
fn includes_are_read_once_and_travel_with_the_sources() {
    let root = write_files("includes", &[
        ("main.axl", "\u{feff}include \"lib/a.axl\";\r\ninclude \"lib/b.axl\"; // ü\r\n\
                      pub fn main() -> f64[] {\r\n\tφ(B)\r\n}\r\n".as_bytes()),
        ("lib/a.axl", "include \"b.axl\"; include \"../main.axl\";\n\nfn φ(n: i32[]) -> f64[] { (1 / n) as f64 }".as_bytes()),
        ("lib/b.axl", b"/* a /* nested */ comment */ const B = 0;"),
    ]);
    let program = Program::load(&root.join("main.axl")).unwrap();
    assert_eq!(program.included_files().len(), 2);
    let in_macro = Program::from_tokens("include \"main.axl\";".parse().unwrap(), &root).unwrap();
    std::fs::remove_dir_all(root).unwrap();
    for program in [program, in_macro] {
        let error = try_run(&expanded(&Program::from_sources(&program.sources()).unwrap()), &[]);
        assert!(error.unwrap_err().ends_with("lib/a.axl:3"));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let main = b"include \"absent.axl\"; include \"latin.axl\"; include \".\";";
    let root = write_files("unreadable", &[("main.axl", main), ("latin.axl", b"\n// \xFC")]);
    let errors = Program::load(&root.join("main.axl")).unwrap_err();
    assert_eq!(errors.len(), 3);
    for (error, words) in errors.iter().zip([
        "absent.axl`: ",
        "latin.axl` is not UTF-8 text, from line 2",
        "is not a file",
    ]) {
        assert!(error.message.contains(words), "{error}");
    }
}

#[test]
fn fragments_from_another_macro_keep_their_meaning() {
    let group = |delimiter, tokens: TokenStream| {
        TokenStream::from(TokenTree::from(proc_macro2::Group::new(delimiter, tokens)))
    };
    let text = |text: &str| text.parse::<TokenStream>().unwrap();
    let body = [text("3 *"), group(Delimiter::None, text("1 + 2"))].into_iter().collect();
    let doc = group(Delimiter::Bracket, group(Delimiter::None, text("doc = r\"Nine.\"")));
    let tokens = [text("#"), doc, text("pub fn main() -> f64[]"), group(Delimiter::Brace, body)];
    let program = Program::from_tokens(tokens.into_iter().collect(), ".".as_ref()).unwrap();
    assert_eq!(program.entries()[0].docs, ["Nine."]);
    assert_eq!(run(&expanded(&program), &[]), [[9.0]]);
}
