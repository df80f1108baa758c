//! `explain --svg` and `explain --devices`.

use crate::{Folder, assert_fails, finish};
use roxmltree::{Document, Node};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

fn with_class<'a>(within: Node<'a, 'a>, class: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    within.descendants().filter(move |node| node.attribute("class") == Some(class))
}

fn cards<'a>(picture: &'a Document) -> impl Iterator<Item = Node<'a, 'a>> {
    picture.root_element().children().filter(|node| node.has_tag_name("g"))
}

#[test]
fn the_picture_in_the_manual_is_current() {
    let (folder, root) = (Folder::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    let words = "explain benches/programs/fft3d.axl --mesh a=2,b=4 --size x=256,y=256,z=256 --svg";
    finish(folder.axloom(words).arg(folder.path("plan.svg")).current_dir(&root), 0);
    let drawn = fs::read_to_string(folder.path("plan.svg")).unwrap();
    let kept = fs::read_to_string(root.join("docs/fft-plan.svg")).unwrap();
    assert!(drawn == kept, "draw it again: axloom {words} docs/fft-plan.svg");

    let picture = Document::parse(&drawn).unwrap();
    assert_eq!(with_class(picture.root(), "exchange").count(), 2);
    // The first card is the input, whose x and y are split: its front shows all the devices.
    let blocks = with_class(cards(&picture).next().unwrap(), "block");
    let colours: BTreeSet<_> = blocks.map(|block| block.attribute("fill")).collect();
    assert_eq!(colours.len(), 8);
}

#[test]
fn odd_paths_and_names_stay_text_in_a_picture() {
    let (folder, name) = (Folder::new(), "<b \"x\"&\u{1}.axl");
    let program = "mesh α; pub fn φ(t: f32[長さ @ α]) -> f32[] { sum(t, 長さ) }";
    fs::write(folder.path(name), program).unwrap();
    finish(folder.axloom("explain --mesh α=3 --size 長さ=2 --svg plan.svg").arg(name), 0);
    let drawn = fs::read_to_string(folder.path("plan.svg")).unwrap();
    let picture = Document::parse(&drawn).unwrap();
    let texts: Vec<_> = picture.descendants().filter_map(|node| node.text()).collect();
    for wanted in ["<b \"x\"&\u{fffd}.axl:1", "長さ", "φ on the mesh (α = 3)"] {
        assert!(texts.contains(&wanted), "{wanted} is not in {texts:?}");
    }
    // Of three blocks one is empty, and the sum is on all devices.
    let fills = |card| with_class(card, "block").map(|it| it.attribute("fill").unwrap()).collect();
    let fills: Vec<Vec<_>> = cards(&picture).map(fills).collect();
    assert_eq!(fills[0].len(), 2);
    assert_eq!(fills.last().unwrap(), &["url(#devices-0-1-2)"]);
}

#[test]
fn a_picture_does_not_grow_with_the_mesh_or_replace_the_program() {
    let folder = Folder::new();
    let explain = "explain p.axl --fn total --size x=1e9 --mesh a=1024,b=1024 --svg";
    folder.succeeds(&format!("{explain} plan.svg"));
    assert!(fs::metadata(folder.path("plan.svg")).unwrap().len() < 100_000);
    assert_fails(folder.axloom(explain).arg("p.axl"), 1, "would replace");
    assert_fails(folder.axloom(explain).arg("no/plan.svg"), 1, "cannot write no/plan.svg");
}

#[test]
fn meshes_are_ranked_by_what_each_would_explain() {
    let folder = Folder::new();
    let explain = |flags: &str| -> Value {
        let words = format!("explain p.axl --fn double --size x=1200000 --json {flags}");
        serde_json::from_str(&folder.succeeds(&words)).unwrap()
    };
    let meshes = |report: &Value, key: &str| -> Vec<String> {
        let rows = report[key].as_array().unwrap().iter();
        rows.map(|row| row["mesh"].as_str().unwrap().to_owned()).collect()
    };
    // Only `b` splits the work.
    let ranked = explain("--devices 6");
    let expected = ["(a = 1, b = 6)", "(a = 2, b = 3)", "(a = 3, b = 2)", "(a = 6, b = 1)"];
    assert_eq!(meshes(&ranked, "ranking"), expected);
    assert_eq!(ranked["mesh"], expected[0]);
    let alone = explain("--mesh a=3,b=2");
    for key in ["predicted_seconds", "peak_bytes", "bytes_received"] {
        assert_eq!(ranked["ranking"][2][key], alone[key]);
    }
    assert_eq!(meshes(&explain("--devices 6 --mesh a=2"), "ranking"), [expected[1]]);
    // Half of the array is 2.4 MB, or 2.29 MiB.
    for (limit, refusals) in [("2e6", 2), ("2.3MB", 2), ("2.3MiB", 1)] {
        let limited = explain(&format!("--devices 6 --memory-limit {limit}"));
        assert_eq!(meshes(&limited, "refused_meshes"), [expected[3], expected[2]][..refusals]);
    }

    let refused = |flags: &str| folder.axloom(&format!("explain p.axl --fn double {flags}"));
    assert_fails(&mut refused("--size x=8 --devices 6 --mesh a=4"), 1, "can't become 6");
    assert_fails(&mut refused("--size x=8 --devices 9999999"), 1, "1 to 1048576 devices");
    assert_fails(&mut refused("--devices 2"), 1, "`x`");
    assert_fails(&mut refused("--size x=8 --devices 0"), 2, "--devices");
}
