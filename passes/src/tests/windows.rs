//! The arithmetic of windows, against following each element.

use crate::window;
use axloom_ir::{Axis, Reindex};

fn readings() -> impl Iterator<Item = Reindex> {
    let shapes = (-7..=7).flat_map(|start| [-2, -1, 1, 2, 3].map(|step| (start, step)));
    shapes.flat_map(|(start, step)| {
        let sizes = [0, 1, 2, 5, 6].into_iter().flat_map(|size| [(size, false), (size, true)]);
        sizes.map(move |(size, wrap)| Reindex {
            axis: Axis::new("x"),
            start,
            step,
            size: Some(size),
            wrap,
        })
    })
}

fn apply(read: &Reindex, elements: &[Option<usize>]) -> Vec<Option<usize>> {
    let element = |i: u64| {
        let position = read.start + read.step * i as i64;
        let position =
            if read.wrap { position.checked_rem_euclid(elements.len() as i64)? } else { position };
        *elements.get(usize::try_from(position).ok()?)?
    };
    (0..read.size.unwrap()).map(element).collect()
}

#[test]
fn simplified_and_composed_readings_read_the_same_cells() {
    let elements: Vec<_> = (0..5).map(Some).collect();
    let mut composed = 0;
    for first in readings() {
        let once = apply(&first, &elements);
        let normal = window::normalised(first.clone(), 5);
        assert_eq!(
            normal.map_or(elements.clone(), |read| apply(&read, &elements)),
            once,
            "{first:?}"
        );
        for second in readings() {
            if let Some(both) = window::composed(&first, &second, 5) {
                assert_eq!(apply(&both, &elements), apply(&second, &once), "{first:?} {second:?}");
                composed += 1;
            }
        }
    }
    assert!(composed > 10_000);
}

#[test]
fn cells_are_counted_by_where_they_come_from() {
    let elements: Vec<_> = (0..5).map(Some).collect();
    for read in readings().filter(|read| !read.wrap) {
        let from_middle =
            apply(&read, &elements).iter().flatten().filter(|at| (1..4).contains(*at)).count();
        assert_eq!(
            window::elements_from(&read, 0..read.size.unwrap(), 1..4, 5),
            from_middle as u64
        );
    }
}
