//! Generic helpers, closures, nested structs and formats, beyond what the acceptance cases try.

use crate::support::*;
use axloom_dsl::Program;
use axloom_ir::interpret::{self, Event};

const HELPERS: &str = "
    struct Unit { w: f64[c, o], bias: f64[o] }
    fn apply(f: fn, u: _) -> _ { f(u) }
    fn along(f: fn, u: _, x: axis) -> _ { sum(f(u) * index(x) as f64, x) }
    fn twice_along(f: fn, u: _, y: axis) -> _ { along(|v| f(f(v)), u, y) }
    fn first_of(v: f64[x]) -> f64[] { v[x = 0] }
    fn count(n: _) -> _ { if n == 0 { 0 } else { 1 + count(n - 1) } }
    fn nothing(t: f64[]) { assert!(t < 9.0); }";

fn program(body: &str) -> String {
    format!(
        "{HELPERS}
        #[axis_sizes(x = 2, y = 3)]
        pub fn main() -> f64[] {{ let t = (10 * index(x) + index(y)) as f64; {body} }}"
    )
}

#[test]
fn functions_keep_their_own_names_for_axes() {
    for (body, expected) in [
        ("along(|u| u[x = 1], t, y)", 35.0),
        ("along(first_of, t, y)", 5.0),
        ("twice_along(|u| roll(u, y = 1), t, x)[y = 0]", 11.0),
        ("let add = |a| |b| a + b; let f = add(2.0); apply(f, t)[x = 0, y = 1]", 3.0),
        ("let mut f = |u| u; f = |u| f(u) + 1.0; f = |u| 2.0 * f(u); f(t)[x = 1, y = 0]", 22.0),
        ("let f = if size(x) > 2 { |u| u } else { |u| -u }; f(t)[x = 1, y = 2]", -12.0),
        ("let sum = 1.0; apply(|(a, b)| sum(a, x, y) + b, (t, sum))", 37.0),
        ("nothing(t[x = 0]); t[x = 0, y = count(2)]", 2.0),
    ] {
        assert_eq!(run(&expand(&program(body)), &[]), [[expected]], "{body}");
    }
}

#[test]
fn mistakes_are_found_without_sizes() {
    for (body, words) in [
        ("apply(|u| sum(u, z), t)", "in a closure, called at test.axl:3"),
        ("apply(|u| sum(u, z), t)", "in `apply`, called at test.axl:10"),
        ("apply(sin, t)", "`|u| sin(u)`"),
        ("apply(first_of, first_of)", "`u` of `apply` takes a tensor"),
        ("t(1.0)", "and not a function"),
        ("let u: Unit[o -> c] = t; 0.0", "`Unit.w` would have the axis `c` twice"),
        ("let u: f64[x -> y] = t; 0.0", "only a struct's type renames"),
        ("println!(t); 0.0", "needs a format string"),
        ("println!(\"{\"); 0.0", "write `{{`"),
        ("println!(\"{:?}\", 1); 0.0", "not a format for a number"),
        ("println!(\"{t.w}\"); 0.0", "not a variable's name"),
        ("println!(\"\", 1); 0.0", "no `{}` for this value"),
        ("emit!(u = t, u = t); 0.0", "`u` is listed twice"),
        ("emit!(u = (t, t)); 0.0", "a tuple of 2"),
        ("dbg!(t); 0.0", "there is no `dbg!`"),
    ] {
        let errors = Program::from_source("test.axl", &program(body)).expect_err(body);
        assert!(errors.to_string().contains(words), "{errors}");
    }
}

#[test]
fn nesting_past_a_limit_is_refused() {
    let chain = |count: usize, fields: &str| {
        let structs = (0..count).map(|it| {
            format!("struct S{it} {{ {} }}", fields.replace('T', &format!("S{}", it + 1)))
        });
        format!("{} struct S{count} {{ t: f64[] }}", String::from_iter(structs))
    };
    let endless = "#[vjp(back)] fn f(t: f64[]) -> f64[] { t }
        fn back(t: f64[], r: f64[], d: f64[]) -> f64[] { grad(f(t), t) }
        pub fn main(t: f64[]) -> f64[] { grad(f(t), t) }";
    for (source, words) in [
        (&*chain(5000, "a: T"), "limit of 16"),
        (&chain(14, "a: T, b: T"), "limit of 4096 tensors"),
        (endless, "the rule of `f` takes gradients through rules"),
    ] {
        let report = instantiate(source).unwrap_err();
        assert!(report.contains(words), "{report}");
    }
}

#[test]
fn numbers_are_written_as_rust_writes_them() {
    let body = r#"println!("{:5}|{:05}|{:9.2e}|{:07.2}|{0}|{n}", -7i8, 42, 1234.5f32, -1.5f64, n = true);
        println!("{} {} {:.1}", 0.1 as bf16, 65504.0 as f16, complex(1.0f32, -2.0));
        0.0"#;
    let mut lines = Vec::new();
    let mut receive = |event| {
        lines.push(event);
        Ok(())
    };
    interpret::run_with(&expand(&program(body)), &[], &mut receive).unwrap();
    let first =
        format!("{:5}|{:05}|{:9.2e}|{:07.2}|{0}|{n}", -7i8, 42, 1234.5f32, -1.5f64, n = true);
    assert_eq!(lines, [first, "0.1 65500 1.0-2.0i".to_owned()].map(Event::Line));
}

#[test]
fn a_mapped_assertion_quotes_the_first_index_that_fails() {
    let source = program("small(t)[x = 0, y = 0]")
        + "fn small(v: f64[]) -> f64[] { assert!(v < 10.5, \"{v} is large\"); v }";
    assert!(try_run(&expand(&source), &[]).unwrap_err().starts_with("11 is large, at test.axl:10"));
}
