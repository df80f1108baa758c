//! Scans, selections, systems and tables.

use super::*;

fn calls(planned: &Planned, is_counted: fn(&Routine) -> bool) -> usize {
    let steps = planned.plan.steps.iter().flat_map(Step::all);
    steps.filter(|step| matches!(step, Step::Library(call) if is_counted(&call.routine))).count()
}

#[test]
fn running_products_and_extremes_exchange_only_totals() {
    for name in ["cumprod", "cummax", "cummin"] {
        let source = format!("pub fn f(t: f32[x @ a]) -> f32[x @ a] {{ {name}(t, x) }}");
        assert!(received(&planned(&source, [8, 1], &[("x", 1 << 20)])) <= 8 * 8, "{name}");
    }
}

#[test]
fn a_few_of_the_largest_are_selected_without_a_sort() {
    for (count, selections) in [(50, 1), (40_000, 0)] {
        let source = "pub fn f(t: f32[n, x]) -> (f32[n, r], i32[n, r]) { top_k(t, x -> r) }";
        let planned = planned(source, [1, 1], &[("n", 16), ("x", 50_000), ("r", count)]);
        assert_eq!(calls(&planned, |it| matches!(it, Routine::TopK { .. })), selections);
        assert_eq!(calls(&planned, |it| matches!(it, Routine::Sort(_))), 1 - selections);
    }
}

#[test]
fn a_batch_of_systems_is_solved_where_it_lies() {
    let source = "#[axis_resources(n = a)]
        pub fn f(m: f64[n, i, j], v: f64[n, i]) -> f64[n, j] {
            tridiagonal(-1.0, 4.0, -1.0, solve(cholesky(m, i, j), v, i, j), j)
        }";
    let planned = planned(source, [4, 1], &[("n", 1000), ("i", 4), ("j", 4)]);
    assert_eq!(
        (calls(&planned, |it| matches!(it, Routine::System(_))), received(&planned)),
        (3, 0)
    );
}

#[test]
fn shifts_from_a_table_need_only_a_halo() {
    let source = "const CX: i32[q] = [0, 1, -1];
        #[axis_resources(x = a)]
        pub fn f(t: f32[q, x, y]) -> f32[q, x, y] { t[x = wrap(index(x) - CX)] }";
    let planned = planned(source, [4, 1], &[("x", 1024), ("y", 64)]);
    assert!(received(&planned) <= 2 * 3 * 64 * 4, "{}", planned.plan);
}
