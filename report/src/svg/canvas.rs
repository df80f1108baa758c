//! Writes SVG elements. All text goes through [`escape`].

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub type Point = (f64, f64);

#[derive(Default)]
pub struct Canvas(pub String);

impl Canvas {
    pub fn line(&mut self, element: String) {
        self.0 += &element;
        self.0.push('\n');
    }

    /// `class` is one or more of the style sheet's.
    pub fn text(&mut self, (x, y): Point, class: &str, text: &str) {
        self.line(format!(
            r#"<text x="{x:.0}" y="{y:.0}" class="{class}">{}</text>"#,
            escape(text)
        ));
    }

    pub fn rectangle(&mut self, (x, y): Point, (width, height): Point, attributes: &str) {
        self.line(format!(
            r#"<rect x="{x:.0}" y="{y:.0}" width="{width:.0}" height="{height:.0}" {attributes}/>"#
        ));
    }

    pub fn polygon(&mut self, corners: &[Point], attributes: &str) {
        let points: Vec<String> = corners.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        self.line(format!(r#"<polygon points="{}" {attributes}/>"#, points.join(" ")));
    }

    /// An arrowhead that points right.
    pub fn arrow(&mut self, (x, y): Point) {
        self.polygon(&[(x - 3.0, y - 5.0), (x + 4.0, y), (x - 3.0, y + 5.0)], r#"class="soft""#);
    }
}

/// XML has no way to write most control characters, so they are replaced.
pub fn escape(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '&' => "&amp;".to_owned(),
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '"' => "&quot;".to_owned(),
        '\n' => c.to_string(),
        _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => '\u{fffd}'.to_string(),
        _ => c.to_string(),
    });
    escaped.collect()
}

/// The start of a text, with an ellipsis if it is wider than so many columns.
pub fn clip(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(1);
        used <= columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Breaks a text after its separators, into at most `rows` lines.
pub fn wrap(text: &str, separator: &str, columns: usize, rows: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for piece in text.split_inclusive(separator) {
        let is_last = lines.len() >= rows;
        match lines.last_mut() {
            Some(line) if is_last || line.width() + piece.trim_end().width() <= columns => {
                *line += piece;
            }
            _ => lines.push(piece.to_owned()),
        }
    }
    lines.iter().map(|line| clip(line.trim_end(), columns)).collect()
}
