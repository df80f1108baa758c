//! Programs that are loaded at run time.

use axloom::ndarray::array;
use axloom::{AnyArray, Array, ErrorKind, Mesh, Options, Program};

const TEXT: &str = "
    mesh a;
    const SCALE = 1.0;
    struct Line { slope: f32[], offset: f32[x] }

    #[axis_resources(x = a)]
    pub fn apply(line: Line, #[donate] t: f32[x]) -> (value: f32[x], positive: i32[]) {
        let value = SCALE * line.slope * t + line.offset;
        (value, sum((value > 0) as i32, x))
    }";

fn arguments(mesh: &Mesh) -> Vec<AnyArray> {
    let along = |values| Array::<f32>::from_ndarray(mesh, "x @ a", &values).unwrap().into();
    let slope = Array::from_scalar(mesh, 2f32).unwrap().into();
    vec![slope, along(array![0.0, 1.0, 0.0]), along(array![-1.0, 2.0, 3.0])]
}

#[test]
fn text_gives_a_signature_and_results() {
    let (program, mesh) =
        (Program::parse("line.axl", TEXT).unwrap(), Mesh::new([("a", 2)]).unwrap());
    let apply = program.entry_point("apply").unwrap();
    let spelled = |ports: Vec<axloom::Port>| {
        Vec::from_iter(ports.iter().map(|it| format!("{}: {}{:?}", it.name, it.dtype, it.axes)))
    };
    assert_eq!(
        spelled(apply.parameters()),
        ["line.slope: f32[]", r#"line.offset: f32["x"]"#, r#"t: f32["x"]"#]
    );
    assert_eq!(spelled(apply.results()), [r#"value: f32["x"]"#, "positive: i32[]"]);
    assert!(program.mesh_axes().eq(["a"]));

    for (scale, expected) in [(1, array![-2.0, 5.0, 6.0]), (10, array![-20.0, 41.0, 60.0])] {
        let results =
            apply.call(&mesh, &Options::new().constant("SCALE", scale), arguments(&mesh)).unwrap();
        assert_eq!((results[0].dtype(), &*results[0].placement()), ("f32", "x @ a"));
        assert_eq!(
            results[0].downcast::<f32>().unwrap().to_ndarray().unwrap(),
            expected.into_dyn()
        );
        assert_eq!(results[1].downcast::<i32>().unwrap().to_scalar().unwrap(), 2);
    }
    let report = apply.explain(&mesh, &Options::new().size("x", 3)).unwrap();
    assert_eq!(report.stats().bytes_received(), mesh.last_stats().unwrap().bytes_received());
    assert_eq!(apply.explain_devices(4, &Options::new().size("x", 64)).unwrap().ranking().len(), 1);
}

#[test]
fn a_file_is_loaded_with_its_includes_and_arrays_of_any_dtype() {
    let (folder, mesh) = (tempfile::tempdir().unwrap(), Mesh::new([("a", 2)]).unwrap());
    let path = |name: &str| folder.path().join(name);
    std::fs::write(path("twice.axl"), "fn twice(t: i64[]) -> i64[] { 2 * t }").unwrap();
    let text = r#"include "twice.axl"; mesh a; pub fn f(t: i64[x]) -> i64[x] { twice(t) }"#;
    std::fs::write(path("main.axl"), text).unwrap();
    Array::from_ndarray(&mesh, "x", &array![1i64, -4]).unwrap().save(path("t.npy")).unwrap();

    let f = Program::load(path("main.axl")).unwrap().entry_points()[0].clone();
    let t = AnyArray::load(&mesh, f.parameters()[0].dtype, "x @ a", path("t.npy")).unwrap();
    f.call(&mesh, &Options::new(), [t]).unwrap()[0].save(path("out.npy")).unwrap();
    let saved = Array::<i64>::load(&mesh, "x", path("out.npy")).unwrap();
    assert_eq!(saved.to_ndarray().unwrap(), array![2, -8].into_dyn());
}

#[test]
fn a_new_program_never_gets_the_code_of_a_dropped_one() {
    let mesh = Mesh::new([("a", 1)]).unwrap();
    for number in 0..4 {
        let text = format!("mesh a; pub fn f() -> i32[] {{ {number} }}");
        let f = Program::parse("f.axl", &text).unwrap().entry_point("f").unwrap();
        let results = f.call(&mesh, &Options::new(), []).unwrap();
        assert_eq!(results[0].downcast::<i32>().unwrap().to_scalar().unwrap(), number);
    }
}

#[test]
fn mistakes_are_named() {
    let (program, mesh) =
        (Program::parse("line.axl", TEXT).unwrap(), Mesh::new([("a", 2)]).unwrap());
    let call = |mesh: &Mesh, arguments: Vec<AnyArray>| {
        program.entry_point("apply").unwrap().call(mesh, &Options::new(), arguments).err()
    };
    let with_last = |last: AnyArray| [&arguments(&mesh)[..2], &[last]].concat();
    let doubles = Array::from_ndarray(&mesh, "x", &array![1f64, 2.0, 3.0]).unwrap();
    let shorter = Array::from_ndarray(&mesh, "x", &array![1f32]).unwrap();
    let renamed = arguments(&mesh).remove(2).rename([("x", "y")]).unwrap();
    for (error, kind, words) in [
        (
            Program::parse("bad.axl", "pub fn f() -> f32[] { g() }").err(),
            ErrorKind::Compile,
            "--> bad.axl:1:23",
        ),
        (Program::load("no/such.axl").err(), ErrorKind::Compile, "no/such.axl"),
        (program.entry_point("aply").err(), ErrorKind::Argument, "its entry points are [apply]"),
        (call(&mesh, Vec::new()), ErrorKind::Argument, "t: f32[x]), and was given ()"),
        (call(&mesh, with_last(doubles.into())), ErrorKind::Argument, "f64[x = 3])"),
        (
            call(&mesh, with_last(shorter.into())),
            ErrorKind::Argument,
            "size 3 in `line.offset` and 1 in `t`",
        ),
        (call(&mesh, with_last(renamed)), ErrorKind::Argument, "axes match by name"),
        (
            call(&Mesh::new([("b", 2)]).unwrap(), arguments(&mesh)),
            ErrorKind::Argument,
            "mesh axis `a`",
        ),
        (arguments(&mesh)[0].downcast::<f64>().err(), ErrorKind::Argument, "doesn't hold f64"),
        (
            AnyArray::load(&mesh, "float", "x", "t.npy").err(),
            ErrorKind::Argument,
            "no dtype `float`",
        ),
    ] {
        let error = error.expect(words);
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
}
