//! Writes CSV in which users' text stays text.

use super::Output;

pub enum Cell<'a> {
    Text(&'a str),
    Number(i128),
}

/// A spreadsheet may start a cell after any of these, depending on its language.
const SEPARATORS: [char; 5] = [',', ';', '\t', '\r', '\n'];
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// With an apostrophe wherever a formula could start.
fn inert(text: &str) -> String {
    let guarded = |part: &str| {
        let start = part.trim_start_matches(|it: char| it.is_whitespace() || it.is_control() || it == '"');
        [if start.starts_with(FORMULA_STARTS) { "'" } else { "" }, part].concat()
    };
    text.split_inclusive(SEPARATORS).map(guarded).collect()
}

/// With no line break at its end.
pub fn row<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> String {
    let field = |cell| match cell {
        Cell::Text(text) => Output::raw(inert(text).as_bytes()),
        Cell::Number(number) => number.to_string().into(),
    };
    let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    writer.write_record(cells.into_iter().map(field)).expect("memory takes any row");
    let mut bytes = writer.into_inner().expect("memory takes any row");
    bytes.pop();
    String::from_utf8(bytes).expect("every cell is text")
}
