//! A plan as a picture: a card for each step, in reading order.

mod blocks;
mod canvas;
mod cards;

use super::Report;
use super::text::{Bytes, Seconds};
use blocks::{Painter, colour};
use canvas::{Canvas, Point, clip, escape};
use cards::{COLUMNS, Card};

const CARD_WIDTH: f64 = 212.0;
/// Where a card's lines of text start, and how far apart they are.
const TEXT: f64 = 148.0;
const LEADING: f64 = 13.0;
const GAP: Point = (16.0, 22.0);
const MARGIN: f64 = 18.0;
const HEADER: f64 = 122.0;
/// The devices that the key lists.
const LISTED_DEVICES: usize = 16;

const STYLE: &str = "\
text { font: 11px 'DejaVu Sans Mono', Menlo, Consolas, monospace; fill: #24292f }
.heading { font-size: 18px; font-weight: bold }
.summary { font-size: 13px }
.title { font-weight: bold }
.axis { font-size: 10px; fill: #57606a }
.soft { fill: #6e7781 }
.middle { text-anchor: middle }
.end { text-anchor: end }
.step { fill: #ffffff; stroke: #c4ccd4 }
.port { fill: #eef1f5; stroke: #c4ccd4 }
.exchange { fill: #fff4e0; stroke: #d9730d; stroke-width: 2 }
.control { fill: #dcebfb }
.block { stroke: #ffffff; stroke-width: 1.4; stroke-linejoin: round }
.lit { fill: #ffffff; opacity: 0.25 }
.shaded { fill: #000000; opacity: 0.16 }";

impl Report {
    /// The plan as an SVG document.
    pub fn svg(&self) -> String {
        let cards = cards::cards(self);
        let columns = if cards.len() <= 16 { 4 } else { 6 };
        let rows = cards.iter().map(|card| card.lines.len()).max().unwrap_or(1);
        let size = (CARD_WIDTH, TEXT + LEADING * rows as f64 - 3.0);
        let width = 2.0 * MARGIN + columns as f64 * (size.0 + GAP.0) - GAP.0;
        let height = HEADER + cards.len().div_ceil(columns) as f64 * (size.1 + GAP.1);
        let (mut body, mut painter) = (Canvas::default(), Painter::new(&self.plan));
        for (nth, card) in cards.iter().enumerate() {
            let x = MARGIN + (nth % columns) as f64 * (size.0 + GAP.0);
            let y = HEADER + (nth / columns) as f64 * (size.1 + GAP.1);
            body.line(format!(r#"<g transform="translate({x} {y})">"#));
            let is_continued = nth % columns > 0 && cards[nth - 1].within == card.within;
            draw_control(&mut body, card, size, is_continued);
            self.draw_card(&mut body, &mut painter, card, size);
            if nth > 0 {
                body.arrow((-GAP.0 / 2.0, size.1 / 2.0));
            }
            body.line("</g>".to_owned());
        }

        let mut page = Canvas::default();
        page.line(format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">"#
        ));
        page.line(format!("<style>\n{STYLE}\n</style>\n<defs>"));
        painter.define_stripes(&mut page);
        page.line("</defs>".to_owned());
        page.rectangle((0.0, 0.0), (width, height), r##"fill="#ffffff""##);
        self.draw_header(&mut page, painter.has_stripes());
        page.0 + &body.0 + "</svg>\n"
    }

    fn draw_header(&self, page: &mut Canvas, has_stripes: bool) {
        let heading = format!("{} on the mesh {}", self.function, self.mesh);
        page.text((MARGIN, 32.0), "heading", &clip(&heading, 80));
        let [received, peak] = [self.usage.bytes_received, self.usage.peak_bytes].map(Bytes);
        let time = Seconds(self.predicted_seconds);
        let summary = format!(
            "Predicted: {time}. A device receives up to {received}, and holds up to {peak}."
        );
        page.text((MARGIN, 54.0), "summary", &summary);

        page.text((MARGIN, 77.0), "soft", "Devices");
        let devices = self.plan.mesh.devices();
        let place = |device: usize| MARGIN + 58.0 + 40.0 * device as f64;
        for device in 0..devices.min(LISTED_DEVICES) {
            page.rectangle(
                (place(device), 66.0),
                (14.0, 14.0),
                &format!(r#"fill="{}""#, colour(device)),
            );
            page.text((place(device) + 18.0, 77.0), "soft", &device.to_string());
        }
        if devices > LISTED_DEVICES {
            page.text((place(LISTED_DEVICES), 77.0), "soft", &format!("… of {devices}"));
        }
        let stripes = " A striped block is on several devices, as copies or as parts.";
        let key = format!(
            "Orange cards move data between devices.{}",
            if has_stripes { stripes } else { "" }
        );
        page.text((MARGIN, 96.0), "soft", &key);
    }

    fn draw_card(&self, canvas: &mut Canvas, painter: &mut Painter, card: &Card, size: Point) {
        let site = card.site.as_ref().map(ToString::to_string).unwrap_or_default();
        let tooltip = [card.title.as_str(), &site, &card.details].join("\n");
        canvas.line(format!("<title>{}</title>", escape(&tooltip)));
        canvas.rectangle((0.0, 0.0), size, &format!(r#"rx="6" class="{}""#, card.kind));
        canvas.text((7.0, 17.0), "title", &clip(&card.title, COLUMNS));
        if let Some(site) = &card.site {
            let line = site.line.to_string();
            let file = clip(site.file_name(), COLUMNS - line.len() - 1);
            canvas.text((7.0, 31.0), "soft", &format!("{file}:{line}"));
        }
        let middle = 82.0;
        let places: &[(f64, f64)] = match card.tensors.len() {
            1 => &[(0.5, 58.0)],
            _ => &[(0.27, 36.0), (0.74, 36.0)],
        };
        let tensors: Vec<_> = card.tensors.iter().map(|&it| &self.plan.buffers[it]).collect();
        let axes = painter.axes_to_show(&tensors);
        for (buffer, &(across, side)) in tensors.iter().zip(places) {
            painter.draw(canvas, buffer, &axes, (across * size.0, middle), side);
        }
        if places.len() > 1 {
            canvas.arrow((0.48 * size.0, middle - 12.0));
        }
        for (row, line) in card.lines.iter().enumerate() {
            let class = if row == 0 && card.kind == "exchange" { "title" } else { "plain" };
            canvas.text((7.0, TEXT + LEADING * row as f64), class, line);
        }
    }
}

/// A band behind the cards of a loop or a branch, which is named where it starts in a row.
fn draw_control(canvas: &mut Canvas, card: &Card, size: Point, is_continued: bool) {
    if card.within.is_empty() {
        return;
    }
    let left = if is_continued { 5.0 - GAP.0 } else { -5.0 };
    canvas.rectangle((left, -16.0), (size.0 + 5.0 - left, size.1 + 20.0), r#"class="control""#);
    if !is_continued {
        canvas.text((0.0, -4.0), "title", &clip(&card.within.join(" › "), COLUMNS));
    }
}
