//! Lines into records: one thing that a tool printed, however many lines it took or was wrapped onto.

use super::lines::Line;

/// Nobody wraps narrower or wider than this.
const WIDTHS: std::ops::RangeInclusive<usize> = 40..=250;
/// A record takes no more lines once it is this long.
const MAX_RECORD: usize = 16 << 10;

/// How the lines of a block were wrapped, if they were.
struct Wrap {
    /// The width at which a terminal broke lines, even inside a word.
    hard: Option<usize>,
    /// The longest first line of a record. If words were wrapped, no line had room for more.
    widest: usize,
}

impl Wrap {
    fn of(lines: &[Line]) -> Self {
        let mut broken = [0_usize; *WIDTHS.end() + 16];
        for (line, next) in lines.iter().zip(lines.iter().skip(1)) {
            let next_text = next.text().trim_start();
            if WIDTHS.contains(&line.width) && !next.starts && !next_text.is_empty() && !next_text.starts_with('│') {
                broken[line.width] += 1;
                // `fold` counts bytes, so a line that is not ASCII has two widths.
                if line.bytes() != line.width && WIDTHS.contains(&line.bytes()) {
                    broken[line.bytes()] += 1;
                }
            }
        }
        // Wrapped words leave a ragged edge, and a terminal a straight one, but for a space that was trimmed.
        let is_edge = |width: &usize| {
            let near = lines.iter().zip(lines.iter().skip(1)).filter(|(line, next)| {
                let ragged = |own: usize| own != *width && own + 1 != *width && own.abs_diff(*width) < 12;
                ragged(line.width) && ragged(line.bytes()) && !next.starts && is_joinable(next)
            });
            let usual = width.is_multiple_of(10) || [72, 132].contains(width);
            broken[*width] >= if usual { 1 } else { 3 } && broken[*width] > near.count()
        };
        let commonest = WIDTHS.max_by_key(|width| (broken[*width], width.is_multiple_of(10)));
        let widest = lines.iter().filter(|line| line.starts).map(|line| line.width).max().unwrap_or(0);
        Self { hard: commonest.filter(is_edge), widest }
    }
}

fn is_joinable(line: &Line) -> bool {
    line.text().trim_start().starts_with(|c| c != '│')
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Shape {
    /// Nothing that a known tool prints.
    #[default]
    Prose,
    Line,
    Command,
    /// Terraform's diagnostic, inside a box or not.
    Boxed,
    Diagnostic,
    /// The fields of a stack's event, in JSON or YAML.
    Fields,
    /// A failed event, whose reason may stand below it.
    Row,
}

/// Natural line breaks stay in a record's text. Those that wrapping made do not.
#[derive(Default)]
pub struct Records {
    text: String,
    shape: Shape,
    indent: usize,
    /// The width of the last line, in characters and in bytes.
    last: (usize, usize),
    after_blank: bool,
}

impl Records {
    pub fn feed(&mut self, lines: &[Line], take: &mut impl FnMut(&str)) {
        let wrap = Wrap::of(lines);
        for line in lines {
            let (text, bare) = (line.text(), line.text().trim_start());
            if bare.is_empty() {
                self.after_blank = true;
                continue;
            }
            match self.joint(line, &wrap).filter(|_| !self.text.is_empty() && self.text.len() < MAX_RECORD) {
                Some("") => self.text.push_str(text),
                Some(joint) => self.text.extend([joint, unboxed(bare)]),
                None => {
                    self.close(take);
                    (self.shape, self.indent) = (shape_of(line), text.len() - bare.len());
                    self.text.push_str(if line.starts { unboxed(bare) } else { bare });
                }
            }
            (self.last, self.after_blank) = ((line.width, line.bytes()), false);
        }
    }

    pub fn close(&mut self, take: &mut impl FnMut(&str)) {
        take(self.text.trim_end());
        self.text.clear();
    }

    /// What goes between the record and this line, if the line belongs to it.
    fn joint(&self, line: &Line, wrap: &Wrap) -> Option<&'static str> {
        let bare = line.text().trim_start();
        if line.starts {
            return (self.shape == Shape::Fields && is_field(bare) && !bare.starts_with('-')).then_some("\n");
        }
        if bare.starts_with('│') || (self.shape == Shape::Boxed && bare.starts_with('|')) {
            return matches!(self.shape, Shape::Boxed | Shape::Diagnostic).then_some("\n");
        }
        let indented = line.text().len() - bare.len() > self.indent;
        if self.after_blank {
            let is_detail = || ascii!(r"^(?:with \S+,|on \S+ line \d|\d+: |\* |operation error |Cause: |ID: )").is_match(bare);
            return (self.shape == Shape::Diagnostic && is_detail()).then_some("\n");
        }
        if wrap.hard.is_some_and(|width| width == self.last.0 || width == self.last.1) {
            return Some("");
        }
        match self.shape {
            Shape::Prose => None,
            Shape::Command if bare.starts_with("--") || self.text.trim_end().ends_with('\\') => Some(" "),
            Shape::Fields if bare.starts_with('}') => None,
            Shape::Fields if ascii!(r#"^"?\w+"?: "#).is_match(bare) && !self.has_open_quote() => Some("\n"),
            Shape::Diagnostic | Shape::Boxed if ascii!(r"^(?:\* |[{}]$|with \S+,|on \S+ line \d|\d+: |status code: )").is_match(bare) => Some("\n"),
            Shape::Row if ascii!(r"^(?:new |\\_ |at |The stack named)").is_match(bare) => None,
            _ if self.had_no_room_for(bare, wrap) || self.has_open_quote() => Some(self.space()),
            Shape::Row => Some(" "),
            _ => (indented || bare.starts_with("caused by: ")).then_some("\n"),
        }
    }

    fn had_no_room_for(&self, next: &str, wrap: &Wrap) -> bool {
        let word = next.split(' ').next().unwrap_or_default();
        let is_new_sentence = || self.text.ends_with(['"', ')', ']']) && ascii!(r"^[A-Z][a-z']* ").is_match(next);
        WIDTHS.contains(&wrap.widest) && self.last.1 + 1 + word.len() >= wrap.widest && !is_new_sentence()
    }

    fn has_open_quote(&self) -> bool {
        let last = self.text.rsplit('\n').next().unwrap_or_default();
        last.len() < 2000 && (last.matches('"').count() - last.matches("\\\"").count()) % 2 == 1
    }

    /// Word wrapping also breaks after a hyphen, where there was no space.
    fn space(&self) -> &'static str {
        let hyphenated = self.text.strip_suffix('-').is_some_and(|rest| rest.ends_with(|c: char| c.is_ascii_alphanumeric()));
        if hyphenated || self.text.ends_with(' ') { "" } else { " " }
    }
}

fn unboxed(text: &str) -> &str {
    let inside = text.strip_prefix('│').or_else(|| text.strip_prefix('|').filter(|rest| !rest.contains('|')));
    inside.map_or(text, str::trim_start)
}

fn is_field(text: &str) -> bool {
    ascii!(r#"^(?:- )?"?(?:Stack|Event|Logical|Physical|Resource)\w+"?: "#).is_match(text)
}

fn shape_of(line: &Line) -> Shape {
    let text = line.text().trim_start();
    match text {
        _ if !line.starts || text.starts_with(['`', '~', '╵', '<']) => Shape::Prose,
        _ if text.starts_with('[') => Shape::Line,
        _ if text.starts_with("Error: ") => Shape::Diagnostic,
        _ if text.starts_with(['│', '|']) && !text.contains("_FAILED ") => Shape::Boxed,
        _ if is_field(text) => Shape::Fields,
        _ if text.contains("eksctl create") => Shape::Command,
        _ if ascii!(r"_FAILED *\|[^|]*\| *\S+(?: \(\w+\))? *$").is_match(text) => Shape::Row,
        _ => Shape::Line,
    }
}
